"""What a run will measure and how long it has left, from the events of the workflow and of its logger plugin."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

ANNOUNCE, EVENT = "INFERLAB_ANNOUNCE", "inferlab event "
QUICK_JOB_S = 4


class Announced(NamedTuple):
    rule: str
    names: list[str]
    purpose: str
    why: str | None
    """Of a job that will measure."""
    is_certain: bool
    usual_s: float | None


def event_line(kind: str, content: object = None) -> str:
    return EVENT + json.dumps([kind, content])


def split_event(line: str) -> tuple[str, str | None, Any]:
    """The text before the event, which a job's progress bar may have left unfinished; its kind; its content."""
    text, _, event = line.partition(EVENT)
    try:
        kind, content = json.loads(event)
    except (ValueError, TypeError):
        return line, None, None
    return text, kind, content


def describe_jobs(jobs: Sequence[Announced]) -> Iterator[str]:
    if not any(job.why for job in jobs):
        yield "Nothing needs measuring."
    for heading, is_certain in (
        ("It will measure:", True),
        ("Unless it finds them stored, it will measure:", False),
    ):
        measuring = defaultdict[tuple[str, str, str], list[str]](list)
        for job in jobs:
            if job.why and job.is_certain == is_certain:
                measuring[job.rule, job.purpose, job.why] += job.names
        if measuring:
            yield heading
        for (rule, purpose, why), names in measuring.items():
            which = f" ({', '.join(names)})" if names else ""
            yield f"  {rule}{which}: {purpose} Why: {why}."


def in_words(seconds: float) -> str:
    return (
        f"about {round(seconds / 60)} min" if seconds >= 90 else f"about {max(10, round(seconds, -1)):.0f} s"
    )


class Progress:
    def __init__(self, jobs: Sequence[Announced], earlier_s: Mapping[str, float]) -> None:
        self._left = {(job.rule, *job.names): job for job in jobs}
        self._earlier_s = earlier_s
        self._running: dict[int, tuple[Announced | None, float]] = {}
        self._took_s = defaultdict[str, list[float]](list)
        self.done, self.total = 0, len(jobs)

    def seconds_by_rule(self) -> dict[str, float]:
        """Of the slow jobs. Looking a measurement up says nothing of how long it takes."""
        return {**self._earlier_s, **{rule: fmean(times) for rule, times in self._took_s.items()}}

    def start(self, identifier: int, rule: str, names: Sequence[str]) -> bool:
        """Whether the job is worth telling of."""
        job = self._left.get((rule, *names))
        self._running[identifier] = job, time.monotonic()
        return bool(job and (job.why or (job.usual_s and job.names)))

    def finish(self, identifier: int) -> None:
        job, since = self._running.pop(identifier, (None, 0.0))
        self.done += 1
        if job:
            self._left.pop((job.rule, *job.names), None)
            if job.usual_s:
                self._took_s[job.rule].append(time.monotonic() - since)

    def status(self) -> str:
        known_s = self.seconds_by_rule()
        left_s = sum(
            known_s.get(job.rule, job.usual_s) if job.usual_s else QUICK_JOB_S for job in self._left.values()
        )
        return f"{self.done} of {max(self.done, self.total)} jobs done, {in_words(left_s)} left"
