"""What is read off each answer: whether it loops, how varied it is, and whether it is JSON."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from inferlab.engine.settings import SamplerSettings
from inferlab.formats.answers import parse_json
from inferlab.formats.chats import Answer
from inferlab.records.tables import Row, records
from inferlab.studies.sampling.harshness import harshness
from inferlab.studies.sampling.loops import judge
from inferlab.studies.sampling.race import Race, Runner
from inferlab.studies.sampling.tables import JSON

LOOP_GRAM, LOOP_WINDOW, LOOP_FROM = 16, 600, 0.5


def _distinct_share(tokens: Sequence[int], size: int) -> float:
    grams = [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]
    return len(set(grams)) / len(grams) if grams else np.nan


def loop_score(tokens: Sequence[int]) -> float:
    """The share of the 16-grams in the last 600 tokens that repeat an earlier one."""
    return 1 - _distinct_share(list(tokens[-LOOP_WINDOW:]), LOOP_GRAM) if len(tokens) >= LOOP_GRAM else 0.0


def is_json(text: str) -> bool:
    return parse_json(text) is not None


def score_answer(row: Row) -> Row:
    reasoning = row["reasoning"] if isinstance(row.get("reasoning"), str) else ""
    verdict = judge(Answer(row["text"], reasoning, row["finish_reason"], row["n_tokens"]))
    return verdict._asdict() | {
        "loop_score": loop_score(row["token_ids"]),
        "distinct_bigrams_pct": 100 * _distinct_share(list(row["token_ids"]), 2),
        "json_valid": is_json(row["text"]) if row["category"] == JSON else None,
    }


def score(answers: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([row | score_answer(row) for row in records(answers)])


def race_of(scores: Mapping[str, Sequence[Row]], samplers: Mapping[str, SamplerSettings], cells: int) -> Race:
    """Each setting's scores are in the order of the cells."""
    first, runners = next(iter(samplers.values())), dict[str, Runner]()
    for name, sampler in samplers.items():
        rows = scores[name]
        loops, valid = (
            np.array([row[flag] for row in rows], dtype=float) for flag in ("loops", "json_valid")
        )
        has_text = np.array([row["not_known_because"] != "empty" for row in rows], dtype=float)
        if runners and sampler.is_greedy and first.is_greedy:  # their further samples are the same pair again
            is_repeat = np.array([row["sample"] > 0 for row in rows], dtype=bool)
            loops[is_repeat] = valid[is_repeat] = has_text[is_repeat] = np.nan
        runners[name] = Runner(loops, harshness(sampler, first), [valid, has_text])
    return Race(runners, cells)
