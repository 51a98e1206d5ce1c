"""Which of a model's operators a name in a table of timings stands for."""

from collections.abc import Iterable

import pandas as pd

from inferlab.architecture.operators import Role, dense_operators
from inferlab.architecture.shape import ModelShape
from inferlab.formats import llmservingsim, vidur
from inferlab.formats.expert_times import at_expected_experts
from inferlab.formats.timing_tables import EXPERTS, HOST

_OF_A_STEP = (Role.EMBEDDING, Role.FINAL_NORM, Role.HEAD, Role.SAMPLER)
OWN_ROLES = {
    "layer": tuple(role for role in Role if role not in _OF_A_STEP),
    "embedding": (Role.EMBEDDING, Role.FINAL_NORM),
    "lm_head": (Role.HEAD, Role.SAMPLER),
    EXPERTS: (Role.EXPERTS,),
}
# A profiler may time both kinds, whichever the model has.
FEED_FORWARD = {Role.MLP_UP, Role.MLP_ACTIVATION, Role.MLP_DOWN, Role.EXPERTS}
IMPORTED_ROLES = vidur.ROLES | llmservingsim.ROLES


def roles_by_name(names: Iterable[str]) -> dict[str, tuple[Role, ...]]:
    """The main role comes first. A name that is not known has none, and is priced as its file describes it."""
    unique = list(dict.fromkeys(names))
    known = OWN_ROLES if "layer" in unique else IMPORTED_ROLES
    if "layer" in unique and EXPERTS in unique:
        known = known | {"layer": tuple(role for role in known["layer"] if role != Role.EXPERTS)}
    if HOST in unique:  # a profile of ours, or its export, whose head was timed with the norm and the draw
        known = known | {"lm_head": (Role.HEAD, Role.SAMPLER, Role.FINAL_NORM)}
    return {name: known.get(name, ()) for name in unique}


def dense_timings(dense: pd.DataFrame, tp: int, shape: ModelShape | None) -> dict[str, pd.DataFrame]:
    """By operator, the rows that price it at that degree.

    Some profilers time what ranks do not split at one degree only, and then those rows stand for it.
    """
    timed = dense[dense["median_ms"].notna()]
    roles = roles_by_name(timed["operator"])
    split = (
        {role for role, use in dense_operators(shape, tp).items() if use.operator.is_split} if shape else None
    )
    unused = FEED_FORWARD - set(dense_operators(shape, tp)) if shape else set()
    found = {}
    for name, rows in timed.groupby("operator", sort=False):
        if roles[name] and unused.issuperset(roles[name]):
            continue
        if tp in set(rows["tp"]):
            found[name] = rows[rows["tp"] == tp]
        elif split is not None and split.isdisjoint(roles[name]):
            found[name] = rows[rows["tp"] == rows["tp"].min()]
    if shape and EXPERTS in found and "experts_touched" in found[EXPERTS].dropna(axis=1):
        times = at_expected_experts(found[EXPERTS], shape)
        by_size = found[EXPERTS].drop_duplicates("size")
        found[EXPERTS] = by_size.assign(median_ms=by_size["size"].map(times))
    return found
