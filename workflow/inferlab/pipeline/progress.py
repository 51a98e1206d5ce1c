"""What a run will measure and how long it has left, from the lines that Snakemake prints."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from inferlab.pipeline.measurements import MEASURING_RULES

ANNOUNCE, PLAN_MARK = "INFERLAB_ANNOUNCE", "inferlab will run "
STARTED = re.compile(r"^(?:local)?rule (\w+):")
FINISHED = re.compile(r"^Finished jobid: \d+ \(Rule: (\w+)\)")
# Seconds of the default study on a laptop, until a folder has times of its own.
USUAL_S = {
    "measure_attention": 50,
    "measure_dense": 80,
    "measure_steps": 50,
    "measure_trace": 35,
    "measure_speculation": 100,
    "measure_agreement": 45,
    "measure_under_load": 120,
    "generate_answers": 20,
    "continue_sweep": 90,
    "measure_readout": 70,
    "measure_generation": 50,
    "measure_case": 25,
    "probe_server": 130,
    "confirm_peak": 180,
    "search_plan": 25,
    "write_report": 12,
}
ANY_OTHER_S = 4


class PlannedJob(NamedTuple):
    rule: str
    names: list[str]
    purpose: str | None
    reason: str


def planned_jobs(line: str) -> list[PlannedJob] | None:
    if not line.startswith(PLAN_MARK):
        return None
    return [PlannedJob(**job) for job in json.loads(line.removeprefix(PLAN_MARK))]


def describe_jobs(jobs: Sequence[PlannedJob]) -> Iterator[str]:
    measuring = defaultdict[tuple[str, str, str], list[str]](list)
    for job in jobs:
        if job.rule in MEASURING_RULES:
            measuring[job.rule, " ".join((job.purpose or "").split()), job.reason] += job.names
    yield "It will measure:" if measuring else "Nothing needs measuring."
    for (rule, purpose, reason), names in measuring.items():
        which = f" ({', '.join(names)})" if names else ""
        yield f"  {rule}{which}: {purpose} Why: {reason}."


def in_words(seconds: float) -> str:
    return (
        f"about {round(seconds / 60)} min" if seconds >= 90 else f"about {max(10, round(seconds, -1)):.0f} s"
    )


class Progress:
    def __init__(self, jobs: Sequence[PlannedJob], earlier_s: Mapping[str, float]) -> None:
        self._left, self._total = Counter(job.rule for job in jobs), len(jobs)
        self._earlier_s = earlier_s
        self._started = defaultdict[str, list[float]](list)
        self._took_s = defaultdict[str, list[float]](list)

    def seconds_by_rule(self) -> dict[str, float]:
        return {**self._earlier_s, **{rule: fmean(times) for rule, times in self._took_s.items()}}

    def read(self, line: str) -> str | None:
        """The rule that the line starts, if it starts one."""
        if started := STARTED.match(line):
            self._started[started[1]].append(time.monotonic())
            return started[1]
        if (finished := FINISHED.match(line)) and self._started[rule := finished[1]]:
            self._took_s[rule].append(time.monotonic() - self._started[rule].pop(0))
            self._left[rule] -= 1
        return None

    def status(self) -> str:
        known_s = self.seconds_by_rule()
        left_s = sum(
            count * known_s.get(rule, USUAL_S.get(rule.removesuffix("_named"), ANY_OTHER_S))
            for rule, count in self._left.items()
        )
        return f"{self._total - self._left.total()} of {self._total} jobs done, {in_words(left_s)} left"
