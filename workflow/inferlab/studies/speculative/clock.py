"""Timing settings that take turns, where work that is the same for all of them is done once."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from inferlab.engine.runner import Cached, Feed, Runner
from inferlab.hardware.device import Device


class Clock:
    """Real time, which can be set so that a step that was skipped still counts."""

    def __init__(self, device: Device) -> None:
        self._device, self._ahead_s = device, 0.0

    def now(self) -> float:
        self._device.synchronize()
        return time.perf_counter() + self._ahead_s

    def set(self, moment: float) -> None:
        self._ahead_s += moment - self.now()


class _Prefill(NamedTuple):
    inputs: list[tuple[list[int], int]]
    logits: Tensor
    keys_and_values: list[Tensor]
    time_s: float


class SharedPrefill:
    """A runner whose first step, of nothing but prompts, runs once. Later callers get its result and time."""

    def __init__(self, runner: Runner, clock: Clock) -> None:
        self.device, self.shape = runner.device, runner.shape
        self._runner, self._clock = runner, clock
        self._first: _Prefill | None = None

    def open(self) -> Cached:
        return self._runner.open()

    def close(self, sequence: Cached) -> None:
        self._runner.close(sequence)

    def step(self, feeds: Sequence[Feed]) -> Tensor:
        if any(feed.sequence.length for feed in feeds):
            return self._runner.step(feeds)
        inputs = [(list(feed.tokens), feed.keep) for feed in feeds]
        if self._first and self._first.inputs != inputs:
            return self._runner.step(feeds)
        places = [self._runner.store.first_rows(feed.sequence.slot, len(feed.tokens)) for feed in feeds]
        start = self._clock.now()
        if self._first:
            for feed, place, kept in zip(feeds, places, self._first.keys_and_values, strict=True):
                place.copy_(kept)
                feed.sequence.length = len(feed.tokens)
        else:
            logits = self._runner.step(feeds)
            time_s = self._clock.now() - start
            self._first = _Prefill(inputs, logits.clone(), [place.clone() for place in places], time_s)
        self._clock.set(start + self._first.time_s)
        return self._first.logits
