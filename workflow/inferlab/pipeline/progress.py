"""What a run will measure and how far it is, from the events of the workflow, its logger plugin and its jobs."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

LEAST_REPORTS = 3
STALLED_AFTER_GAPS = 3


class Announced(NamedTuple):
    rule: str
    names: list[str]
    purpose: str
    why: str | None
    """Of a job that will measure."""
    is_certain: bool


def _title(rule: str, names: Sequence[str]) -> str:
    return f"{rule} ({', '.join(names)})" if names else rule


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
            yield f"  {_title(rule, names)}: {purpose} Why: {why}."


def _clock_time(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _roughly(seconds: float) -> str:
    return f"{round(seconds / 60)} min" if seconds >= 90 else f"{max(10, round(seconds, -1)):.0f} s"


class _Report(NamedTuple):
    at_s: float
    done: int


@dataclass
class _Phase:
    """A loop of a job that counts its own items. Nothing says how many phases follow it."""

    label: str
    total: int | None
    reports: list[_Report] = field(default_factory=list)
    """From its first advance on. The pace before that would count the items that a resumed job skips."""

    def left_s(self, now_s: float) -> float | None:
        """None until it has a pace, and once it has fallen behind that pace."""
        if not self.total or len(self.reports) < LEAST_REPORTS:
            return None
        first, last = self.reports[0], self.reports[-1]
        watched_s, silent_s = last.at_s - first.at_s, now_s - last.at_s
        left_s = (self.total - last.done) * watched_s / (last.done - first.done) - silent_s
        is_stalled = silent_s > STALLED_AFTER_GAPS * watched_s / (len(self.reports) - 1)
        return None if is_stalled or left_s <= 0 else left_s

    def status(self, now_s: float) -> str:
        done = self.reports[-1].done if self.reports else 0
        status = f"{self.label}: {done:,}" + (f" of {self.total:,}" if self.total else "")
        left_s = self.left_s(now_s)
        return f"{status}, about {_roughly(left_s)} left in this phase" if left_s else status


class Progress:
    """It gives no time for the whole run: jobs such as a search or a sweep stop when they have an answer."""

    def __init__(
        self, jobs: Sequence[Announced], total: int | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._measuring = {(job.rule, *job.names) for job in jobs if job.why}
        self._clock, self._began_s = clock, clock()
        self._done, self._total = 0, total or len(jobs)
        self._running: dict[int, tuple[str, float]] = {}
        self._phases: dict[tuple[int, str], _Phase] = {}
        self._rounds = Counter[tuple[int, str]]()

    def elapsed_s(self) -> float:
        return self._clock() - self._began_s

    def start(self, identifier: int, rule: str, names: Sequence[str]) -> bool:
        """Whether the job measures."""
        self._running[identifier] = _title(rule, names), self._clock()
        return (rule, *names) in self._measuring

    def finish(self, identifier: int) -> None:
        self._running.pop(identifier, None)
        self._done += 1

    def advance(self, process: int, label: str, done: int, total: int | None) -> None:
        if (key := (process, label)) not in self._phases:
            self._rounds[key] += 1
            number = self._rounds[key]
            self._phases[key] = _Phase(f"{label}, round {number}" if number > 1 else label, total)
        reports = self._phases[key].reports
        if done > (reports[-1].done if reports else 0):
            reports.append(_Report(self._clock(), done))

    def end_phase(self, process: int, label: str) -> None:
        self._phases.pop((process, label), None)

    def status(self) -> str:
        now_s = self._clock()
        parts = [
            f"[{_clock_time(self.elapsed_s())}] {self._done} of {max(self._done, self._total)} jobs done"
        ]
        for title, since_s in self._running.values():
            is_new = now_s - since_s < 1
            parts.append(
                f"Starting {title}" if is_new else f"Running {title} for {_clock_time(now_s - since_s)}"
            )
        parts += [phase.status(now_s) for phase in self._phases.values()]
        return ". ".join(parts) + "."
