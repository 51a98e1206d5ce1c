"""Loops, truncation and what curing them costs. A prompt, with all its samples, is the unit of evidence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from inferlab.formats.answers import parse_json
from inferlab.intervals import Estimate, clustered_mean, clustered_share, paired_share_change
from inferlab.records.tables import Row

LOOP_GRAM, LOOP_WINDOW, LOOP_FROM = 16, 600, 0.5
ALL = "all"
SIGNIFICANCE = 0.05
MOST_JSON_LOST = 0.2  # a handful of JSON prompts could all break before a test would show it


def _distinct_share(tokens: Sequence[int], size: int) -> float:
    grams = [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]
    return len(set(grams)) / len(grams) if grams else np.nan


def loop_score(tokens: Sequence[int]) -> float:
    """The share of the 16-grams in the last 600 tokens that repeat an earlier one."""
    return 1 - _distinct_share(list(tokens[-LOOP_WINDOW:]), LOOP_GRAM) if len(tokens) >= LOOP_GRAM else 0.0


def is_json(text: str) -> bool:
    return parse_json(text) is not None


def score(answers: pd.DataFrame) -> pd.DataFrame:
    return answers.assign(
        loop_score=answers["token_ids"].map(loop_score),
        distinct_bigrams_pct=answers["token_ids"].map(lambda tokens: 100 * _distinct_share(list(tokens), 2)),
        json_valid=answers["text"].map(is_json).astype(object).where(answers["category"] == "json", None),
    )


def _with_flags(generations: pd.DataFrame) -> pd.DataFrame:
    return generations.assign(
        loop=generations["loop_score"] >= LOOP_FROM, truncated=generations["finish_reason"] == "length"
    )


def _changes(ours: pd.DataFrame, first: pd.DataFrame, column: str) -> pd.Series:
    """For each prompt, this setting's mean less the first setting's."""
    means = [rows[column].astype(float).groupby(rows["prompt_id"]).mean() for rows in (ours, first)]
    return (means[0] - means[1]).dropna()


def rates(generations: pd.DataFrame, settings: Sequence[str]) -> list[Row]:
    flagged, rows = _with_flags(generations), []
    for language, group in [(ALL, flagged), *flagged[flagged["language"] != ALL].groupby("language")]:
        first = group[group["setting"] == settings[0]]
        for setting in settings:
            ours = group[group["setting"] == setting]
            row: Row = {"setting": setting, "language": language, "generations": len(ours)}
            for flag in ("loop", "truncated"):
                row |= clustered_share(ours[flag], ours["prompt_id"]).percent().columns(flag, "_pct")
                if setting != settings[0]:
                    row |= (
                        paired_share_change(_changes(ours, first, flag))
                        .percent()
                        .columns(f"{flag}_change", "_pct")
                    )
            rows.append(row)
    return rows


def _sign_test_p(changes: pd.Series) -> float:
    """The chance of at least this many falls, if falls and rises were alike."""
    rises, moved = (changes > 0).sum(), (changes != 0).sum()
    return float(special.bdtr(rises, moved, 0.5)) if moved else 1.0


def _mean(rows: pd.DataFrame, column: str) -> Estimate:
    return clustered_mean(rows[column], rows["prompt_id"])


def costs(generations: pd.DataFrame, settings: Sequence[str]) -> list[Row]:
    """A setting is recommended if it loops less, allowing for the number tried, and keeps JSON intact."""
    flagged, rows, cures = _with_flags(generations), list[Row](), []
    first = flagged[flagged["setting"] == settings[0]]
    for setting in settings:
        ours = flagged[flagged["setting"] == setting]
        asked = ours[ours["json_valid"].notna()]
        row: Row = {"setting": setting, "recommended": False}
        row |= (
            clustered_share(asked["json_valid"], asked["prompt_id"]).percent().columns("json_valid", "_pct")
        )
        row |= _mean(ours, "distinct_bigrams_pct").clipped(0, 100).columns("distinct_bigrams", "_pct")
        row |= _mean(ours, "logprob_nats").columns("logprob", "_nats")
        if setting != settings[0]:
            likelihood = _changes(ours, first, "logprob_nats")
            row |= clustered_mean(likelihood, likelihood.index.to_series()).columns("logprob_change", "_nats")
            row["fewer_loops_p"] = min(1, _sign_test_p(_changes(ours, first, "loop")) * (len(settings) - 1))
            validity = _changes(ours, first, "json_valid")
            keeps_json = _sign_test_p(validity) >= SIGNIFICANCE and not validity.mean() < -MOST_JSON_LOST
            if row["fewer_loops_p"] < SIGNIFICANCE and keeps_json:
                cures.append((ours["loop"].mean(), -np.nan_to_num(row["logprob_nats"]), len(rows)))
        rows.append(row)
    if cures:  # the fewest loops, then the likeliest text
        rows[min(cures)[-1]]["recommended"] = True
    return rows
