"""A server's fresh measurements compared with the config's limits. A value that is not known fails."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from inferlab.client.sample_size import requests_for
from inferlab.errors import InputError
from inferlab.formats.rows import read_rows
from inferlab.records.tables import Row, records
from inferlab.report.text import unit_of
from inferlab.studies.concurrency.settings import Limits, level_name, share_pct
from inferlab.tasks.task import Checked

LEAST_ANSWER_SHARE, LEAST_TIMED_SHARE = 0.9, 0.9
CUT_PROMPTS = "the server cut the prompts"


class Finding(NamedTuple):
    setting: str
    where: str
    value: float
    limit: float
    why_unknown: str = "nothing was measured"

    def holds(self) -> bool:
        return self.value >= self.limit if self.setting.startswith("min_") else self.value <= self.limit

    def checked(self, server: str) -> Checked:
        return Checked(
            f"server {server}, {self.where}: {self.setting}",
            self.holds(),
            self.value,
            self.limit,
            unit_of(self.setting.partition(".")[0]),
            is_minimum=self.setting.startswith("min_"),
            why=f"not known, since {self.why_unknown}" if math.isnan(self.value) else "",
        )


def _why_misleading(load: Row, metric: str) -> str | None:
    """Why a latency that was measured is not the one that the load asked for."""
    if metric == "e2e_s" and load["mean_output_tokens"] < LEAST_ANSWER_SHARE * load["asked_output_tokens"]:
        return "the server ended its answers early"
    if load["truncated"] > 0:
        return CUT_PROMPTS
    if metric != "e2e_s" and load["held_back"] > 0:
        return "the server buffered its streamed answers"
    return None


def _with_enough(finding: Finding, load: Row, timed: float, needed: int) -> Finding:
    """Too few requests can break a limit, and cannot show that it holds. Some that failed are allowed for."""
    if not finding.holds() or (load["requests"] >= needed and timed >= LEAST_TIMED_SHARE * needed):
        return finding
    why = f"that takes {needed} requests, and "
    if load["requests"] >= needed:
        why += f"only {timed:.0f} could be timed"
    elif load["kind"] == "trace":
        why += f"the trace has {load['requests']}"
    else:
        why += f"the load had {load['requests']}; raise concurrency.generation.requests, or leave it out"
    return finding._replace(value=math.nan, why_unknown=why)


def generation_findings(loads: pd.DataFrame, latencies: pd.DataFrame, limits: Limits) -> Iterator[Finding]:
    measured = latencies.set_index(["load", "metric", "statistic"])
    for row in records(loads[loads["load"].isin(limits.loads)] if limits.loads else loads):
        load = row["load"]
        for metric, statistic, limit in limits.latencies():
            why, key = _why_misleading(row, metric), (load, metric, statistic)
            value = math.nan if why else measured["value_s"].get(key, math.nan)
            finding = Finding(f"{metric}.{statistic}", load, value, limit, why or "no request could be timed")
            yield _with_enough(
                finding, row, measured["samples"].get(key, 0), requests_for(share_pct(statistic))
            )
        if (least_pct := limits.min_attainment_pct) is not None:
            is_cut = row["truncated"] > 0
            value = math.nan if is_cut else row["attainment_pct"]
            why = CUT_PROMPTS if is_cut else "the server does not count its tokens"
            finding = Finding("min_attainment_pct", load, value, least_pct, why)
            yield _with_enough(finding, row, row["requests"], requests_for(least_pct))
        if limits.max_failed_pct is not None:
            yield Finding(
                "max_failed_pct", load, 100 * row["failed"] / row["requests"], limits.max_failed_pct
            )


def read_reference(path: str) -> pd.DataFrame:
    """The accepted choice for each item."""
    rows = read_rows(path, [("position", "item_id", "choice")])
    rows = rows.where(rows.text("load").isin(["", level_name(1)]))
    if not len(rows):
        raise InputError(f"{path} has no answers of the load {level_name(1)}.")
    return pd.DataFrame(
        {
            "position": rows.counts("position"),
            "item_id": rows.text("item_id"),
            "accepted": rows.text("choice").str.upper(),
        }
    )


def readout_findings(
    levels: pd.DataFrame, decisions: pd.DataFrame, reference: pd.DataFrame | None, limits: Limits
) -> Iterator[Finding]:
    unanswered = "no item was answered with a letter"
    for row in records(levels):
        where = f"multiple-choice test at {row['load']}"
        if limits.min_accuracy_pct is not None:
            answered = 1 - row["failed"] / row["requests"]  # an item that failed was not answered rightly
            yield Finding(
                "min_accuracy_pct",
                where,
                100 * row["accuracy"] * answered,
                limits.min_accuracy_pct,
                unanswered,
            )
        if limits.max_failed_pct is not None:
            yield Finding(
                "max_failed_pct", where, 100 * row["failed"] / row["requests"], limits.max_failed_pct
            )
        if limits.max_changed_answers_pct is not None and (
            row["concurrency"] > 1 or (len(levels) == 1 and reference is None)
        ):
            is_compared = row["n_compared"] and row["concurrency"] > 1
            changed = 100 * row["n_differs"] / row["n_compared"] if is_compared else math.nan
            why = "no answer could be compared; add a concurrency level above 1, or check.reference"
            yield Finding("max_changed_answers_pct", where, changed, limits.max_changed_answers_pct, why)
    if reference is not None and limits.max_changed_answers_pct is not None:
        pairs = reference.merge(
            decisions[decisions["load"] == level_name(1)], "left", on=["position", "item_id"]
        )
        is_known = pairs["choice"].notna().any()
        changed = 100 * (pairs["choice"].fillna("") != pairs["accepted"]).mean() if is_known else math.nan
        why = "none of the reference's items was answered"
        yield Finding(
            "max_changed_answers_pct",
            "compared with the reference",
            changed,
            limits.max_changed_answers_pct,
            why,
        )
