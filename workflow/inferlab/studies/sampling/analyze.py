"""What is read off each answer: whether it loops, how varied it is, and which checks it passes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from inferlab.engine.settings import SamplerSettings
from inferlab.records.tables import Row, records
from inferlab.studies.sampling.check_plan import CHECKS_OF, PoolSize
from inferlab.studies.sampling.checks import Checks
from inferlab.studies.sampling.expectations import Expected, passes
from inferlab.studies.sampling.harshness import harshness
from inferlab.studies.sampling.race import Flags, Race, Runner, Standing
from inferlab.studies.sampling.verdicts import answer_in, verdict_of

LOOP_GRAM, LOOP_WINDOW, LOOP_FROM = 16, 600, 0.5


def _distinct_share(tokens: Sequence[int], size: int) -> float:
    grams = [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]
    return len(set(grams)) / len(grams) if grams else np.nan


def loop_score(tokens: Sequence[int]) -> float:
    """The share of the 16-grams in the last 600 tokens that repeat an earlier one."""
    return 1 - _distinct_share(list(tokens[-LOOP_WINDOW:]), LOOP_GRAM) if len(tokens) >= LOOP_GRAM else 0.0


def score_checks(row: Row) -> Row:
    return dict(passes(answer_in(row), Expected.from_json(row["expected"])))


def score_answer(row: Row) -> Row:
    varied = {
        "loop_score": loop_score(row["token_ids"]),
        "distinct_bigrams_pct": 100 * _distinct_share(list(row["token_ids"]), 2),
    }
    return verdict_of(answer_in(row))._asdict() | varied | score_checks(row)


def score(answers: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([row | score_answer(row) for row in records(answers)])


def _flags(rows: Sequence[Row], name: str) -> Flags:
    return np.array([row[name] for row in rows], dtype=float)


def race_of(
    scores: Mapping[str, Sequence[Row]],
    samplers: Mapping[str, SamplerSettings],
    cells: int,
    objections: Mapping[str, Standing] = {},
) -> Race:
    """Each setting's scores are in the order of the cells."""
    first, runners = next(iter(samplers.values())), dict[str, Runner]()
    for name, sampler in samplers.items():
        rows = scores[name]
        loops = _flags(rows, "loops")
        has_text = np.array([row["not_known_because"] != "empty" for row in rows], dtype=float)
        if runners and sampler.is_greedy and first.is_greedy:  # their further samples are the same pair again
            is_repeat = np.array([row["sample"] > 0 for row in rows], dtype=bool)
            loops[is_repeat] = has_text[is_repeat] = np.nan
        runners[name] = Runner(loops, harshness(sampler, first), [has_text])
    return Race(runners, cells, objections)


def checks_of(
    scored: Iterable[Row],
    sizes: Mapping[str, PoolSize],
    samplers: Mapping[str, SamplerSettings],
    margin: float,
) -> Checks:
    """A setting's scores in a pool are in the order of its cells. An answer too short to have a language keeps it."""
    rows: dict[str, defaultdict[str, list[Row]]] = {name: defaultdict(list) for name in samplers}
    for row in scored:
        rows[row["setting"]][row["pool"]].append(row)
    flags = {
        name: {
            pool: {check: np.nan_to_num(_flags(own, check), nan=1) for check in CHECKS_OF[pool]}
            for pool, own in pools.items()
        }
        for name, pools in rows.items()
    }
    return Checks(flags, sizes, margin, {name: sampler.is_greedy for name, sampler in samplers.items()})
