"""What became of each request of a replay, and whether too many have already missed their objectives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferlab.compiled import let_signals_through
from inferlab.serving.load import Load
from inferlab.serving.request import Replayed


class Allowance:
    """So many requests may miss these limits."""

    def __init__(self, limits_s: Mapping[str, float], misses: int) -> None:
        self.ttft_s = limits_s.get("ttft_s", math.inf)
        self.tpot_s = limits_s.get("tpot_s", math.inf)
        self.e2e_s = limits_s.get("e2e_s", math.inf)
        self.misses = misses


def view(array: NDArray[Any]) -> Any:
    """Uncompiled, its items are Python's own numbers, which are quicker than numpy's."""
    return np.ascontiguousarray(array).data


class Outcomes:
    def __init__(self, load: Load, allowances: list[Allowance]) -> None:
        times = ("queued_s", "ttft_s", "e2e_s")
        self.columns: dict[str, NDArray[Any]] = {name: np.full(len(load), np.nan) for name in times}
        self.columns["arrival_s"] = load.arrival_s.copy()
        self.columns["preemptions"] = np.zeros(len(load), np.int32)
        self.columns["prefix_hit_tokens"] = np.zeros(len(load), np.int32)
        self._arrival_s, self._queued_s = view(self.columns["arrival_s"]), view(self.columns["queued_s"])
        self._ttft_s, self._e2e_s = view(self.columns["ttft_s"]), view(self.columns["e2e_s"])
        self._preemptions = view(self.columns["preemptions"])
        self._hit_tokens = view(self.columns["prefix_hit_tokens"])
        self._is_counted = view(load.is_counted().view(np.uint8))
        self._allowances = allowances
        self.has_failed = False
        """An allowance is used up, so the replay may stop."""

    def replica_column(self, name: str) -> NDArray[np.int32]:
        """For a pool to fill in."""
        column = self.columns[name] = np.full(len(self._arrival_s), -1, np.int32)
        return column

    def arrives(self, row: int, now_s: float) -> None:
        self._arrival_s[row] = now_s

    def is_scheduled(self, request: Replayed, now_s: float) -> None:
        queued_s = self._queued_s[request.row]
        if queued_s != queued_s:  # NaN, so this is its first step
            self._queued_s[request.row] = now_s - self._arrival_s[request.row]
            self._hit_tokens[request.row] = request.prefix_hit_tokens

    def gets_first_token(self, request: Replayed, now_s: float) -> None:
        request.first_token_s = now_s
        self._ttft_s[request.row] = now_s - self._arrival_s[request.row]

    def ends(self, request: Replayed, now_s: float) -> None:
        row = request.row
        if not row % 4096:
            let_signals_through()
        self._e2e_s[row] = e2e_s = now_s - self._arrival_s[row]
        self._preemptions[row] = request.preemptions
        ttft_s, later_tokens = self._ttft_s[row], request.max_new_tokens - 1
        tpot_s = (e2e_s - ttft_s) / later_tokens if later_tokens else 0.0
        for allowance in self._allowances:
            if ttft_s > allowance.ttft_s or tpot_s > allowance.tpot_s or e2e_s > allowance.e2e_s:
                self._misses(row, allowance)

    def is_rejected(self, row: int) -> None:
        for allowance in self._allowances:
            self._misses(row, allowance)

    def _misses(self, row: int, allowance: Allowance) -> None:
        if self._is_counted[row]:
            allowance.misses -= 1
            if allowance.misses < 0:
                self.has_failed = True
