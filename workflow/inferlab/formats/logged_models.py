"""Which of the models in a trace or a log is meant."""

import logging
from collections.abc import Collection

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import ABSENT
from inferlab.formats.headers import Source
from inferlab.formats.layouts import Table, to_state

MOST_LISTED = 20


def _is_prefixed(name: str, other: str) -> bool:
    return name.lower().endswith(f"/{other.lower()}") or other.lower().endswith(f"/{name.lower()}")


def _last_part(name: str) -> str:
    return name.lower().rstrip("/").rpartition("/")[2]


def matching_name(wanted: str, names: Collection[str]) -> str | None:
    """The one that is it, but for its case or a prefix such as `org/` or `provider/`."""
    for found in (
        [name for name in names if name == wanted],
        [name for name in names if name.lower() == wanted.lower()],
        [name for name in names if _is_prefixed(name, wanted)],
        [name for name in names if _last_part(name) == _last_part(wanted)],
    ):
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _named(table: Table, field: str) -> pd.Series:
    names = table.rows.shown(table.column(field))
    return names.mask(names.isin([name for name in names.unique() if name.lower() in ABSENT]), "")


def model_names(table: Table, is_served: pd.Series) -> pd.Series:
    """Empty where a row names none. One that failed may have the name that was asked for, and gets the served one."""
    names = _named(table, "model")
    served = set(names[is_served].unique()) - {""}
    if not (others := set(names.unique()) - served - {""}):
        return names
    groups = names[is_served].groupby(_named(table, "model_group")[is_served]).unique()
    of_group = {group: models[0] for group, models in groups.items() if len(models) == 1}
    known = {name: of_group.get(name) or matching_name(name, served) for name in others}
    return names.replace({name: model for name, model in known.items() if model}).astype("str")


def listed(counts: pd.Series) -> str:
    most = counts.sort_values(ascending=False, kind="stable")[:MOST_LISTED]
    more = f" and {len(counts) - len(most)} more" if len(counts) > len(most) else ""
    return ", ".join(f"{name!s:.100} ({count:,})" for name, count in most.items()) + more


def how_to_select(path: Source, counts: pd.Series) -> str:
    return (
        f"To select one, {to_state(path, model=counts.idxmax())}. If they are names or adapters of one model "
        f"on the same servers, {to_state(path, columns={'model': None})}."
    )


def unknown_model(path: Source, wanted: str, counts: pd.Series) -> InputError:
    if counts.empty:
        return InputError(
            f"{path} names no model, so layout.model cannot select {wanted}. Leave it out or, to name the "
            f"column, {to_state(path, columns={'model': 'COLUMN'})}."
        )
    return InputError(
        f"layout.model is {wanted}, which is not one model of {path}. Its models are: {listed(counts)}."
    )


def rows_of_one_model(table: Table, is_served: pd.Series, default: str | None) -> pd.Series:
    """Of a log that is fitted. `default` selects only if the log has it."""
    path, stated, names = table.rows.path, table.stated.model, model_names(table, is_served)
    counts = names[is_served & (names != "")].value_counts()
    chosen = matching_name(wanted, list(counts.index)) if (wanted := stated or default) else None
    if stated and chosen is None:
        raise unknown_model(path, stated, counts)
    if len(counts) <= 1:
        return names.isin(["", *counts.index]) | counts.empty
    if chosen is None:
        raise InputError(
            f"{path} holds requests to {len(counts)} models, and a latency model is fitted to one: "
            f"{listed(counts)}. {how_to_select(path, counts)}"
        )
    if not stated:
        logging.getLogger("inferlab").warning(
            f"Only {chosen} is read of the models of {path}: {listed(counts)}."
        )
    return names == chosen
