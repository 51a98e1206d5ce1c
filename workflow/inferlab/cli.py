"""The `inferlab` command. Each subcommand imports what it needs, so none waits for another's torch."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from inferlab.engine.settings import MAX_QUEUE, EngineSettings
from inferlab.errors import InputError
from inferlab.pipeline.study_folder import Question, create_study_folder
from inferlab.plan_command import plan
from inferlab.report.text import print_lines
from inferlab.settings import Runtime, describe_mistakes
from inferlab.size_command import size
from inferlab.speedup import MOST_DRAFTED

_ENGINE = EngineSettings()
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _describe() -> None:
    """Measure, predict and prove how an LLM runs on your hardware."""


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    job: Annotated[
        Question | None,
        typer.Option(
            case_sensitive=False,
            help="Start a short config for one job: size a fleet, find a running server's peak, cure loops, decide "
            "on speculation, or compare two servers. By default the config runs every study.",
        ),
    ] = None,
) -> None:
    """Make a study folder with its own config and example files."""
    create_study_folder(folder, job)
    print(f"Put your own models, servers and files into {folder / 'config/config.yaml'}, and then run:")
    print(f"  cd {shlex.quote(str(folder))}\n  inferlab run")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STUDY | check | FILE]... [SNAKEMAKE FLAGS]",
            help="By default the whole report. Flags such as --configfile FILE, --cores 4 or -n go to Snakemake.",
        ),
    ] = None,
) -> None:
    """Build the report of this study folder, or of one study, and print its first page."""
    from inferlab.pipeline.run import run

    raise typer.Exit(run(arguments or []))


@app.command()
def trace(
    identifier: Annotated[str, typer.Argument(metavar="ID", help="Point at a number in the report for it.")],
    results: Annotated[Path, typer.Option(help="The results folder.")] = Path("results"),
) -> None:
    """Follow a number of the report down to its measurements and input files, and exit with 1 if one has changed."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.trace import trace

    found = trace(ResultsFolder(results), identifier)
    print_lines(found.lines)
    if found.changed:
        print_lines(
            [f"This number may be out of date: {', '.join(sorted(found.changed))} changed after it was made."]
        )
        raise typer.Exit(1)


@app.command()
def verify(results: Annotated[Path, typer.Argument(help="The results folder.")] = Path("results")) -> None:
    """Name whatever is edited, missing or stale, and exit with 1 if anything is."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.verify import NOTE, verify

    findings = verify(folder := ResultsFolder(results))
    print_lines(f"{state}: {path}: {detail}" for state, path, detail in findings)
    if any(finding.state != NOTE for finding in findings):
        raise typer.Exit(1)
    print(
        f"The chain of {len(folder.stamps)} tables holds. For settings edited since, ask `inferlab run -n`."
    )


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="The earlier results.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The later results.")],
    tolerance_pct: Annotated[float, typer.Option(min=0, help="A smaller change is never a move.")] = 15,
    only_worse: Annotated[
        bool, typer.Option("--only-worse", help="List only what got worse, and let improvements pass.")
    ] = False,
) -> None:
    """Set two results folders side by side, and exit with 1 if a metric moved beyond its noise or B lacks it."""
    from inferlab.audit.compare import changes, describe, differences
    from inferlab.audit.folder import ResultsFolder

    folders = ResultsFolder(first), ResultsFolder(second)
    lines = list(differences(*folders))
    print("From A to B:" if lines else "Settings, inputs, code and machine are the same.")
    print_lines(f"  {line}" for line in lines)
    found = changes(*folders, tolerance_pct)
    verdicts = {change.verdict for change in found}
    if not any(change.first and change.second for change in found):
        raise InputError("The two folders have no metric in common.")
    print_lines(describe(found, only_worse))
    if verdicts & {"worse", "lost"} or ("better" in verdicts and not only_worse):
        raise typer.Exit(1)


measurements = typer.Typer(invoke_without_command=True)
app.add_typer(measurements, name="measurements")
Results = Annotated[Path, typer.Option(help="The results folder.")]


@measurements.callback()
def _list_by_default(context: typer.Context, results: Results = Path("results")) -> None:
    """List the stored measurements, or remove some."""
    context.obj = results
    if context.invoked_subcommand is None:
        list_measurements(context)


@measurements.command("list")
def list_measurements(context: typer.Context) -> None:
    """Each stored measurement, the newest first, with what sets it apart from the others of its rule."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.measurements import listing

    print_lines(listing(ResultsFolder(context.obj)))


@measurements.command("remove")
def remove_measurements(
    context: typer.Context,
    identifiers: Annotated[list[str], typer.Argument(metavar="ID...", help="As the list shows them.")],
) -> None:
    """Delete stored measurements for good."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.measurements import remove

    print_lines(remove(ResultsFolder(context.obj), identifiers))


@app.command()
def serve(
    model: Annotated[str, typer.Argument(help="A Hub id or a folder.")] = _ENGINE.model,
    host: Annotated[
        str, typer.Option(help="There is no authentication: think before you widen it.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    dtype: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    threads: Annotated[int, typer.Option(help="CPU threads.")] = 1,
    max_num_seqs: Annotated[
        int, typer.Option(help="The most requests that run at once.")
    ] = _ENGINE.max_num_seqs,
    max_num_batched_tokens: Annotated[
        int, typer.Option(help="The most tokens per step.")
    ] = _ENGINE.max_num_batched_tokens,
    max_model_len: Annotated[
        int, typer.Option(help="The most tokens of a prompt and its answer.")
    ] = _ENGINE.max_model_len,
    max_queue: Annotated[
        int, typer.Option(min=0, help="Waiting requests, past which it answers 503.")
    ] = MAX_QUEUE,
    speculate: Annotated[
        int,
        typer.Option(
            min=0, max=MOST_DRAFTED, metavar="K", help="Draft this many tokens in each step. 0 is off."
        ),
    ] = 0,
    draft: Annotated[
        str | None,
        typer.Option(help="The model that drafts. Without one, drafts are looked up in the text so far."),
    ] = None,
) -> None:
    """Serve a model behind OpenAI's chat, completion and model routes."""
    if draft and not speculate:
        raise InputError("--draft needs --speculate K, the number of tokens to draft in each step.")
    runtime = Runtime.model_validate({"device": device, "dtype": dtype, "threads": threads})
    settings = EngineSettings(
        model=model,
        max_num_seqs=max_num_seqs,
        max_num_batched_tokens=max_num_batched_tokens,
        max_model_len=max_model_len,
    )
    from inferlab.architecture.hub import model_folder
    from inferlab.engine.server.serve import serve

    draft_folder = model_folder(draft, "weights") if draft else None
    serve(model_folder(model, "weights"), settings, runtime, host, port, max_queue, speculate, draft_folder)


app.command()(size)
app.command()(plan)


def main() -> None:
    try:
        app()
        return
    except (InputError, OSError) as error:
        message = str(error)
    except ValidationError as error:
        message = f"an option is not valid:\n{describe_mistakes(error)}"
    print(f"inferlab: {message}", file=sys.stderr)
    sys.exit(2)  # 1 is a verdict of `verify` or `compare`
