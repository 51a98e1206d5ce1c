"""Snakemake, run quietly."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from queue import Empty, SimpleQueue

from inferlab.errors import NOTE, InputError
from inferlab.pipeline.checking import check_table, closing_line
from inferlab.pipeline.config import STUDIES
from inferlab.pipeline.progress import Announced, Progress, describe_jobs
from inferlab.pipeline.stopping import handle_signals
from inferlab.records.events import FOLLOWED, split_event
from inferlab.records.outdated_report import FOLDER
from inferlab.report.text import one_line, print_lines
from inferlab.tasks.task import Checked

REPORT, CHECK = "results/report.md", "check"
LOG = Path(".snakemake/inferlab-run.log")
MESSAGE = "inferlab: "
LAST_LINES = 25
# A run that has been silent for a fifth of its time so far says how far it is, within these bounds.
SHORTEST_SILENCE_S, LONGEST_SILENCE_S = 10, 60
STOPPING_SHORT = ("--until", "-U", "--omit-from", "-O")


def _names(arguments: Sequence[str]) -> list[str]:
    """Studies and targets come first, and Snakemake's flags after them."""
    return list(takewhile(lambda word: not word.startswith("-"), arguments))


def _targets(arguments: Sequence[str]) -> list[str]:
    return [name for name in _names(arguments) if name.lower() not in STUDIES] or [REPORT]


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    names, targets = _names(arguments), _targets(arguments)
    flags = list(arguments[len(names) :])
    studies = [name.lower() for name in names if name.lower() in STUDIES]
    for target in targets:
        if target != CHECK and not target.startswith("results/"):
            raise InputError(
                f"There is no study {target}. Give {', '.join(STUDIES)}, check, or a file under results/."
            )
    if studies:  # a second --config would replace the user's
        config = next((place for place, flag in enumerate(flags) if flag in ("--config", "-C")), None)
        chosen = f"studies={json.dumps(studies)}"
        flags = (
            [*flags, "--config", chosen]
            if config is None
            else [*flags[: config + 1], chosen, *flags[config + 1 :]]
        )
    is_placed = any(flag.startswith(("--cores", "-c", "--jobs", "-j", "--profile")) for flag in flags)
    return [
        sys.executable,
        "-m",
        "snakemake",
        *targets,
        *([] if is_placed else ["--cores", "1"]),
        *flags,
    ]


class _Follower:
    """It prints a run's progress and its notes, and keeps the rest of the output."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.has_begun = False
        """Not with a flag such as --dry-run or --summary, which asks for Snakemake's own output."""
        self.quotes_user_text = False
        self.checked: list[Checked] = []
        self.progress: Progress | None = None
        self._total: int | None = None
        self._spoke_at_s = time.monotonic()

    def _say(self, text: str) -> None:
        print(one_line(text), flush=True)  # a terminal would obey the control characters in a name
        self._spoke_at_s = time.monotonic()

    def break_a_long_silence(self) -> None:
        if self.progress:
            allowed_s = min(LONGEST_SILENCE_S, max(SHORTEST_SILENCE_S, self.progress.elapsed_s() / 5))
            if time.monotonic() - self._spoke_at_s >= allowed_s:
                self._say(self.progress.status())
        elif self._total and time.monotonic() - self._spoke_at_s >= SHORTEST_SILENCE_S:
            self._say("Checking the config's models, files and servers.")

    def read(self, line: str) -> None:
        text, kind, content = split_event(line.rstrip())
        if text or kind is None:
            self.lines.append(text)
        if text.startswith(NOTE) and self.lines.count(text) == 1:
            self._say(text)
        match kind:
            case "began":
                self.has_begun = True
            case "quoting":
                self.quotes_user_text = content
            case "counted":
                self._total = content
            case "plan":
                jobs = [Announced(*job) for job in content]
                self.progress = Progress(jobs, self._total)
                for each in describe_jobs(jobs):
                    self._say(each)
            case "started" if self.progress and self.progress.start(*content):
                self._say(self.progress.status())
            case "advanced" if self.progress:
                self.progress.advance(*content)
            case "phase ended" if self.progress:
                self.progress.end_phase(*content)
            case "finished" if self.progress:
                self.progress.finish(content)
            case "checked":
                self.checked = [Checked(*each) for each in content]


def _read_all(output: Iterable[str], follower: _Follower) -> None:
    """Through a thread, so that a job which prints nothing still shows that it is alive."""
    lines = SimpleQueue[str]()

    def pass_lines_on() -> None:
        for line in output:
            lines.put(line)
        lines.put("")

    threading.Thread(target=pass_lines_on, daemon=True).start()
    while True:
        with suppress(Empty):
            if not (line := lines.get(timeout=1)):
                return
            follower.read(line)
        follower.break_a_long_silence()


def _follow(command: Sequence[str], follower: _Follower) -> tuple[int, int | None]:
    """Snakemake's exit status, and the signal that stopped it, if one did."""
    received: list[int] = []
    with subprocess.Popen(
        [*command, "--logger", "inferlab"],
        env=os.environ | {FOLLOWED: "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:

        def pass_on(number: int, frame: object) -> None:
            received.append(number)
            process.terminate()

        handle_signals(pass_on)
        _read_all(process.stdout or (), follower)
    return process.returncode, next(iter(received), None)


def _cause(lines: list[str]) -> list[str]:
    """inferlab's own message, which goes on in indented lines, or else how Snakemake ended."""
    start = next((place for place, line in enumerate(lines) if line.startswith(MESSAGE)), None)
    if start is None:
        return lines[-LAST_LINES:]
    return [lines[start], *takewhile(lambda line: line.startswith("  "), lines[start + 1 :])]


def _print_results(arguments: Sequence[str], follower: _Follower) -> int:
    """1 if a plan of the report has no fleet."""
    # With pandas, which a run's start need not wait for.
    from inferlab.pipeline.targets import has_a_plan_without_a_fleet, target_lines

    if any(word.startswith(STOPPING_SHORT) for word in arguments):  # the targets may still be stale
        print("The jobs that were asked for are done.")
        return 0
    for place, target in enumerate(dict.fromkeys(filter(os.path.exists, _targets(arguments)))):
        if place or follower.progress:
            print()
        print_lines(target_lines(target, follower.quotes_user_text))
    return int(REPORT in _targets(arguments) and has_a_plan_without_a_fleet())


def run(arguments: Sequence[str]) -> int:
    """Snakemake's exit status, or 1 if a plan of the report has no fleet."""
    command = snakemake_command(arguments)
    if not Path("Snakefile").is_file():
        raise InputError(
            "This is not a study folder. Make one with `inferlab init FOLDER`, and run this command inside it."
        )
    follower = _Follower()
    status, stopped_by = _follow(command, follower)
    lines, checked = follower.lines, follower.checked
    with suppress(OSError):
        LOG.write_text("\n".join(lines), encoding="utf-8")
    if stopped_by:
        print("inferlab: The run was stopped. Run the same command to resume it.", file=sys.stderr)
        return 128 + stopped_by
    if not status and not follower.has_begun:
        print_lines(lines)
        return 0
    if not status:
        status = _print_results(arguments, follower)
    elif all(each.passed for each in checked):  # so it is not the check that failed
        print_lines(_cause(lines), sys.stderr)
        print(f"Snakemake's whole output is in {LOG}.", file=sys.stderr)
        if Path("results", FOLDER, "report.html").exists():
            print(f"The last good report is results/{FOLDER}/report.html.", file=sys.stderr)
    if checked:
        print_lines(["", *check_table(checked), "", closing_line(checked)])
    return status
