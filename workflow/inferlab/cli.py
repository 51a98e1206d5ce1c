"""The `inferlab` command. Each subcommand imports what it needs, so none waits for another's torch."""

import shlex
import sys
from pathlib import Path

import typer

from inferlab.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _describe() -> None:
    """Measure, predict and prove how an LLM runs on your hardware."""


@app.command()
def init(folder: Path) -> None:
    """Make a study folder with its own config, prompts and profiles."""
    from inferlab.pipeline.study_folder import create_study_folder

    create_study_folder(folder)
    print(f"Edit config/config.yaml if you like, then run:\n  cd {shlex.quote(str(folder))}")
    print("  snakemake --cores 1 results/report.md")


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"inferlab: {error}")
