"""Snakemake, run quietly."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from inferlab.errors import NOTE, InputError
from inferlab.pipeline.config import STUDIES
from inferlab.pipeline.progress import ANNOUNCE, Announced, Progress, describe_jobs, split_event
from inferlab.pipeline.stopping import handle_signals
from inferlab.records.outdated_report import FOLDER
from inferlab.report.text import one_line, plain_text, print_lines

REPORT, CHECK = "results/report.md", "check"
TIMES, LOG = Path(".snakemake/inferlab-times.json"), Path(".snakemake/inferlab-run.log")
NUMBERS = "results/report/numbers.parquet"
MESSAGE, CHECKED = "inferlab: ", ("Holds: ", "Every gate passes")
LAST_LINES = 25


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Studies and targets come first, and Snakemake's flags after them."""
    names = list(takewhile(lambda word: not word.startswith("-"), arguments))
    flags = list(arguments[len(names) :])
    studies = [name.lower() for name in names if name.lower() in STUDIES]
    targets = [name for name in names if name.lower() not in STUDIES]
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
        *(targets or [REPORT]),
        *([] if is_placed else ["--cores", "1"]),
        *flags,
    ]


def _say(text: str) -> None:
    print(one_line(text), flush=True)  # a terminal would obey the control characters in a name


def _earlier_times() -> dict[str, float]:
    with suppress(OSError, ValueError):
        return dict(json.loads(TIMES.read_bytes()))
    return {}


class _Follower:
    """It prints a run's progress and its notes, and keeps the rest of the output."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.has_begun = False
        """Not with a flag such as --dry-run or --summary, which asks for Snakemake's own output."""
        self.progress: Progress | None = None
        self._total: int | None = None

    def read(self, line: str) -> None:
        text, kind, content = split_event(line.rstrip())
        if text or kind is None:
            self.lines.append(text)
        if text.startswith(NOTE) and self.lines.count(text) == 1:
            _say(text)
        if kind == "began":
            self.has_begun = True
        elif kind == "counted":
            self._total = content
        elif kind == "plan":
            jobs = [Announced(*job) for job in content]
            self.progress = Progress(jobs, _earlier_times())
            self.progress.total = self._total or len(jobs)
            for each in [*describe_jobs(jobs), f"{self.progress.status()}, as a rough estimate."]:
                _say(each)
        elif kind == "started" and self.progress and self.progress.start(*content):
            _say(f"{self.progress.status()}: {content[1]}")
        elif kind == "finished" and self.progress:
            self.progress.finish(content)


def _follow(command: Sequence[str], follower: _Follower) -> tuple[int, int | None]:
    """Snakemake's exit status, and the signal that stopped it, if one did."""
    received: list[int] = []
    with subprocess.Popen(
        [*command, "--logger", "inferlab"],
        env=os.environ | {ANNOUNCE: "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:

        def pass_on(number: int, frame: object) -> None:
            received.append(number)
            process.terminate()

        handle_signals(pass_on)
        for line in process.stdout or ():
            follower.read(line)
    return process.returncode, next(iter(received), None)


def _cause(lines: list[str]) -> list[str]:
    """inferlab's own message, which goes on in indented lines, or else how Snakemake ended."""
    start = next((place for place, line in enumerate(lines) if line.startswith(MESSAGE)), None)
    if start is None:
        return lines[-LAST_LINES:]
    return [lines[start], *takewhile(lambda line: line.startswith("  "), lines[start + 1 :])]


def first_page_text(report: Path) -> list[str]:
    page = report.read_text(encoding="utf-8").partition("\n## ")[0].partition("\n![")[0]
    return plain_text(page, mark_code="`").split("\n")[1:]


def _has_a_plan_without_a_fleet() -> bool:
    import pyarrow.parquet as pq

    from inferlab.records.stamp import read_stamp

    reported = (Path(each["path"]) for each in (read_stamp(NUMBERS) or {}).get("inputs", ()))
    return any(
        not pq.read_metadata(path).num_rows for path in reported if path.match("plan/*/options.parquet")
    )


def run(arguments: Sequence[str]) -> int:
    """Snakemake's exit status, or 1 if a plan of the report has no fleet."""
    command = snakemake_command(arguments)
    if not Path("Snakefile").is_file():
        raise InputError(
            "This is no study folder. Make one with `inferlab init FOLDER`, and run this inside it."
        )
    follower = _Follower()
    status, stopped_by = _follow(command, follower)
    lines, progress = follower.lines, follower.progress
    with suppress(OSError):
        LOG.write_text("\n".join(lines), encoding="utf-8")
        if progress:
            TIMES.write_text(json.dumps(progress.seconds_by_rule()))
    if stopped_by:
        print(
            "inferlab: The run was stopped. The same command goes on from what is finished.", file=sys.stderr
        )
        return 128 + stopped_by
    is_idle = follower.has_begun and not progress
    shown = (
        lines if not (status or follower.has_begun) else [line for line in lines if line.startswith(CHECKED)]
    )
    print_lines(shown)
    if status:
        print_lines(_cause(lines), sys.stderr)
        print(f"Snakemake's whole output is in {LOG}.", file=sys.stderr)
        if Path("results", FOLDER, "report.html").exists():
            print(f"The last good report is results/{FOLDER}/report.html.", file=sys.stderr)
    elif (progress or is_idle) and REPORT in command and Path(REPORT).exists():
        for line in first_page_text(Path(REPORT)):
            if not line.startswith("- "):
                print()
            _say(line)
        print("\nThe whole report is results/report.html, or results/report.md.")
        return int(_has_a_plan_without_a_fleet())
    elif is_idle:
        print("It is up to date.")
    return status
