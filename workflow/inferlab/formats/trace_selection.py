"""Which rows of a file are its traffic, and what the user is told of the others."""

from collections import Counter

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.headers import Source
from inferlab.formats.layouts import Table, to_state
from inferlab.formats.logged_models import (
    how_to_select,
    listed,
    matching_name,
    model_names,
    unknown_model,
)
from inferlab.formats.outcomes import LOG_USAGE, failed_rows, lacks_usage, no_traffic, not_generated_rows
from inferlab.formats.request_tables import MOST_IMPOSSIBLE, OWN

NO_GENERATION = (
    "that are not generation requests "
    "(embeddings, health checks, cache hits, other spans, repeats or a warm-up)"
)
FAILED, NO_USAGE = "that failed", "without token counts"


class Selection:
    """The requests of one load and model, of a file that comes in parts."""

    def __init__(self, load: str | None, model: str | None) -> None:
        self._load, self._loads = load, set[str]()
        self._model, self._matched, self._models = model, set[str | None](), Counter[str]()
        self._left_out, self._chosen = Counter[str](), 0
        self._usage_error: InputError | None = None

    def _of_load(self, table: Table) -> Table:
        # In another tool's layout, a column of that name is more likely how busy the server was.
        is_meant = self._load or table.layout.name == OWN.name or "load" in table.stated.columns
        if not (table.has("load") and is_meant):
            return table
        loads = table.rows.shown(table.column("load"))
        self._loads.update(loads.unique())
        return table.where(loads == self._load) if self._load else table

    def _of_model(self, table: Table) -> Table:
        if not table.has("model"):
            return table
        is_served = ~failed_rows(table)
        names = model_names(table, is_served)
        counts = names[is_served & (names != "")].value_counts()
        self._models.update(dict(zip(counts.index, counts, strict=True)))
        if self._model is None:
            return table
        self._matched.add(chosen := matching_name(self._model, list(counts.index)))
        return table.where(names.isin([chosen, ""] if len(self._models) == 1 else [chosen]))

    def _without(self, table: Table, marked: pd.Series, reason: str) -> Table:
        self._left_out[reason] += int(marked.sum())
        return table.where(~marked)

    def of(self, table: Table) -> Rows:
        table = self._of_load(table)
        table = self._of_model(self._without(table, not_generated_rows(table), NO_GENERATION))
        table = self._without(table, no_traffic(table), FAILED)
        if (is_lacking := lacks_usage(table)).any() and self._usage_error is None:
            problem = (
                f"it gives no count of tokens, like over {MOST_IMPOSSIBLE:.0%} of the requests. {LOG_USAGE}"
            )
            self._usage_error = table.rows.error(is_lacking.idxmax(), table.column("prompt_tokens"), problem)
        table = self._without(table, is_lacking, NO_USAGE)
        self._chosen += len(table.rows)
        return table.rows

    def _counted(self) -> str:
        return "; ".join(f"{count:,} {reason}" for reason, count in self._left_out.items() if count)

    def require_traffic(self, path: Source) -> None:
        if (self._load is None and len(self._loads) > 1) or (self._load and self._load not in self._loads):
            raise InputError(
                f"{path} holds the loads {sorted(self._loads - {''})[:40]}. Name one of them with `load`. If that "
                f"column means something else, {to_state(path, columns={'load': None})}."
            )
        if self._model:
            chosen = matching_name(self._model, self._models)
            if chosen is None or self._matched - {chosen, None}:
                raise unknown_model(path, self._model, pd.Series(self._models))
        lacking = self._left_out[NO_USAGE]
        if self._usage_error and lacking > MOST_IMPOSSIBLE * (lacking + self._chosen):
            raise self._usage_error
        if not self._chosen:
            raise InputError(
                f"{path} has no request that succeeded. Left out are: {self._counted() or 'none'}."
            )

    def notes(self, path: Source) -> list[str]:
        notes = [f"Rows of {path} that are left out: {counted}."] if (counted := self._counted()) else []
        if self._model is None and len(counts := pd.Series(self._models)) > 1:
            notes.append(
                f"{path} holds requests to {len(counts)} models, which are all replayed on one: {listed(counts)}. "
                f"{how_to_select(path, counts)}"
            )
        return notes
