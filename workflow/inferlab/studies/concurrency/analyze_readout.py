"""Choices from the letters' logprobs, and how they move with concurrency."""

from string import ascii_uppercase

import numpy as np
import pandas as pd
from scipy import special

from inferlab.errors import InputError
from inferlab.intervals import Estimate, wilson
from inferlab.latency import statistics
from inferlab.records.tables import Row, records
from inferlab.studies.concurrency.load_summary import energy, health, rate
from inferlab.studies.concurrency.settings import level_name

LEAST_LETTERS_PROBABILITY = 0.001
FLOOR_LOGPROB = -30.0  # for a letter that is not among the top logprobs


def read_letters(tokens: list[str], logprobs: list[float], options: int) -> Row:
    """`A` and ` A` are one letter. An absent letter is put below every listed one."""
    found: dict[str, float] = {}
    for token, logprob in zip(tokens, logprobs, strict=True):
        if np.isfinite(logprob):
            found[token.strip()] = np.logaddexp(found.get(token.strip(), -np.inf), logprob)
    letters = ascii_uppercase[:options]
    floor = min([FLOOR_LOGPROB, *(value - 1 for value in found.values())])
    values = np.array([found.get(letter, floor) for letter in letters])
    floored = "".join(letter for letter in letters if letter not in found)
    reading: Row = {"letter_logprobs": values.tolist(), "floored_letters": floored, "choice": None}
    # A thinking model's first token is <think>, and what little is left to the letters is no answer.
    if sum(np.exp(found[letter]) for letter in letters if letter in found) >= LEAST_LETTERS_PROBABILITY:
        probabilities = special.softmax(values)
        reading |= {"probabilities": probabilities.tolist(), "choice": letters[probabilities.argmax()]}
    return reading


def _against(ours: Row, reference: Row) -> Row:
    floored = ours["floored_letters"] + reference["floored_letters"]
    pairs = zip(ascii_uppercase, ours["letter_logprobs"], reference["letter_logprobs"], strict=False)
    second, best = sorted(reference["letter_logprobs"])[-2:]
    measured = len(reference["letter_logprobs"]) - len(reference["floored_letters"])
    return {
        "reference_choice": reference["choice"],
        "differs": ours["choice"] != reference["choice"],
        "drift_nats": max(
            (abs(now - then) for letter, now, then in pairs if letter not in floored), default=None
        ),
        "reference_margin_nats": best - second if measured > 1 else None,
    }


def decisions(readout: pd.DataFrame) -> list[Row]:
    """A row for each request that succeeded, joined to concurrency 1 by position."""
    if (mismatched := readout.groupby("position")["prompt_sha256"].nunique() > 1).any():
        raise InputError(
            f"The item at position {mismatched.idxmax()} had different prompts at different levels."
        )
    rows = [
        {name: request[name] for name in ("load", "concurrency", "position", "item_id")}
        | {"label": ascii_uppercase[request["label"]]}
        | read_letters(request["top_tokens"], request["top_logprobs"], request["n_options"])
        for request in records(readout[readout["failure"].isna()])
    ]
    references = {row["position"]: row for row in rows if row["load"] == level_name(1)}
    return [
        row | (_against(row, references[row["position"]]) if row["position"] in references else {})
        for row in rows
    ]


def levels(readout: pd.DataFrame, windows: pd.DataFrame, decided: pd.DataFrame) -> list[Row]:
    """Failures are counted, and kept out of accuracy and latency. An unanswered item is a wrong one,
    unless none was answered."""
    rows = []
    for load, requests in readout.groupby("load", sort=False):
        ours, window = decided[decided["load"] == load], windows.set_index("load").loc[load]
        row = {"load": load, "concurrency": requests["concurrency"].iloc[0]} | health(requests, window)
        row |= {
            "unanswered": ours["choice"].isna().sum(),
            "with_floored_letters": (ours["floored_letters"] != "").sum(),
            "n_compared": (
                ours["differs"].notna() & ours[["choice", "reference_choice"]].notna().any(axis=1)
            ).sum(),
            "n_differs": ours["differs"].dropna().sum() if ours["differs"].notna().any() else None,
            "largest_drift_nats": ours["drift_nats"].max(),
        }
        if ours["choice"].notna().any():
            row |= wilson((ours["choice"] == ours["label"]).sum(), len(ours)).columns("accuracy")
        row |= rate(requests, requests["failure"].isna()).columns("decisions", "_per_s")
        for each in statistics("e2e_s", requests["e2e_s"]):
            if name := {"p50": "median_latency", "p95": "p95_latency"}.get(each["statistic"]):
                row |= Estimate(each["value_s"], each["value_low_s"], each["value_high_s"]).columns(
                    name, "_s"
                )
                row["p95_too_few"] = each["too_few"]
        rows.append(row | energy(window, "decision", len(ours)))
    return rows
