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
from inferlab.pipeline.measurements import MEASURING_RULES
from inferlab.pipeline.progress import ANNOUNCE, Progress, describe_jobs, planned_jobs
from inferlab.records.outdated_report import FOLDER
from inferlab.report.text import one_line, plain_text

REPORT, CHECK = "results/report.md", "check"
TIMES, LOG = Path(".snakemake/inferlab-times.json"), Path(".snakemake/inferlab-run.log")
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


def _follow(command: Sequence[str]) -> tuple[int, list[str], Progress | None]:
    lines, progress = [], None
    environment = os.environ | {ANNOUNCE: "1"}
    with subprocess.Popen(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            if (jobs := planned_jobs(line)) is not None:
                progress = Progress(jobs, _earlier_times())
                for text in [*describe_jobs(jobs), f"{progress.status()}, as a rough estimate."]:
                    _say(text)
                continue
            lines.append(line.rstrip())
            if line.startswith(NOTE):
                _say(line.rstrip())
            if (
                progress
                and (rule := progress.read(line))
                and (rule in MEASURING_RULES or rule == "search_plan")
            ):
                _say(f"{progress.status()}: {rule}")
    return process.returncode, lines, progress


def _cause(lines: list[str]) -> list[str]:
    """inferlab's own message, which goes on in indented lines, or else how Snakemake ended."""
    start = next((place for place, line in enumerate(lines) if line.startswith(MESSAGE)), None)
    if start is None:
        return lines[-LAST_LINES:]
    return [lines[start], *takewhile(lambda line: line.startswith("  "), lines[start + 1 :])]


def first_page_text(report: Path) -> list[str]:
    page = report.read_text(encoding="utf-8").partition("\n## ")[0].partition("\n![")[0]
    return plain_text(page, mark_code="`").split("\n")[1:]


def run(arguments: Sequence[str]) -> int:
    """Snakemake's exit status."""
    command = snakemake_command(arguments)
    if not Path("Snakefile").is_file():
        raise InputError(
            "This is no study folder. Make one with `inferlab init FOLDER`, and run this inside it."
        )
    status, lines, progress = _follow(command)
    with suppress(OSError):
        LOG.write_text("\n".join(lines), encoding="utf-8")
        if progress:
            TIMES.write_text(json.dumps(progress.seconds_by_rule()))
    is_idle = any(line.startswith("Nothing to be done") for line in lines)
    # A flag such as --dry-run asks for Snakemake's own output.
    shown = (
        lines if not (status or progress or is_idle) else [line for line in lines if line.startswith(CHECKED)]
    )
    for line in shown:
        print(one_line(line))
    if status:
        for line in _cause(lines):
            print(one_line(line), file=sys.stderr)
        print(f"Snakemake's whole output is in {LOG}.", file=sys.stderr)
        if Path("results", FOLDER, "report.html").exists():
            print(f"The last good report is results/{FOLDER}/report.html.", file=sys.stderr)
    elif (progress or is_idle) and REPORT in command and Path(REPORT).exists():
        for line in first_page_text(Path(REPORT)):
            if not line.startswith("- "):
                print()
            _say(line)
        print("\nThe whole report is results/report.html, or results/report.md.")
    elif is_idle:
        print("It is up to date.")
    return status
