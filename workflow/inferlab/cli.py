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
    """Plan, simulate and benchmark LLM inference.

    To size a GPU fleet, start with `plan`. For anything else, make a study folder with `init`, and `run` it.
    """


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="The folder to create.")],
    job: Annotated[
        Question | None,
        typer.Option(
            case_sensitive=False,
            help="Write a short config for one question. fleet: how many GPUs to order. architecture: whether a "
            "router or disaggregated prefill is cheaper. autoscaling: a policy and its KEDA manifest. headroom: a "
            "fleet's spare capacity, from its request log. server: a live server's peak rate. loops: sampling "
            "settings that stop repetition. speculation: whether speculative decoding pays. compare: two servers. "
            "Without it, the config runs the default studies.",
            metavar="JOB",
        ),
    ] = None,
) -> None:
    """Create a study folder with a config and example data."""
    create_study_folder(folder, job)
    print(f"Put your own models, servers and files into {folder / 'config/config.yaml'}, and then run:")
    print(f"  cd {shlex.quote(str(folder))}\n  inferlab run")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET",
            help="By default, the whole report. A study, such as plan or sampling, gives a report of that study alone. "
            "check validates the latency models and your limits, and exits with 1 if one fails. A file under results/ "
            "is built and printed.",
        ),
    ] = None,
) -> None:
    """Run the studies in this folder, and print the answer. Finished work is not repeated.

    Flags after the targets go to Snakemake, such as --configfile FILE, --cores 4, or -n for a dry run.
    """
    from inferlab.pipeline.run import run

    raise typer.Exit(run(arguments or []))


@app.command()
def trace(
    identifier: Annotated[
        str,
        typer.Argument(metavar="ID", help="A number's id. Hover over the number in report.html to see it."),
    ],
    results: Annotated[Path, typer.Option(help="The results folder.")] = Path("results"),
) -> None:
    """Show the measurements and input files that a number in the report came from.

    Exits with 1 if any of them has changed since.
    """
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
    """Check that the report still matches its tables and input files.

    Lists each file that is edited, missing or stale, and exits with 1 if there is one.
    """
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.verify import NOTE, verify

    findings = verify(folder := ResultsFolder(results))
    print_lines(f"{state}: {path}: {detail}" for state, path, detail in findings)
    if any(finding.state != NOTE for finding in findings):
        raise typer.Exit(1)
    print(
        f"All {len(folder.stamps)} tables are verified. `inferlab run -n` shows whether the config has changed."
    )


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="The baseline results folder.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The new results folder.")],
    tolerance_pct: Annotated[
        float, typer.Option(min=0, help="Ignore changes smaller than this percentage.")
    ] = 15,
    only_worse: Annotated[
        bool,
        typer.Option(
            "--only-worse", help="List only regressions, and exit with 0 if there are only improvements."
        ),
    ] = False,
) -> None:
    """Compare the metrics of two results folders.

    Exits with 1 if a metric changed by more than its noise and the tolerance, or is missing from B.
    """
    from inferlab.audit.compare import changes, describe, differences
    from inferlab.audit.folder import ResultsFolder

    folders = ResultsFolder(first), ResultsFolder(second)
    lines = list(differences(*folders))
    print("What differs from A to B:" if lines else "Settings, inputs, code and machine are the same.")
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
    """List the stored measurements, newest first, with the settings in which they differ."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.measurements import listing

    print_lines(listing(ResultsFolder(context.obj)))


@measurements.command("remove")
def remove_measurements(
    context: typer.Context,
    identifiers: Annotated[
        list[str], typer.Argument(metavar="ID...", help="Ids from `inferlab measurements list`.")
    ],
) -> None:
    """Delete stored measurements permanently."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.measurements import remove

    print_lines(remove(ResultsFolder(context.obj), identifiers))


@app.command()
def serve(
    model: Annotated[str, typer.Argument(help="A Hugging Face model id, or a local folder.")] = _ENGINE.model,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The server has no authentication.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on. 0 picks a free one.")
    ] = 8000,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    dtype: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    threads: Annotated[int, typer.Option(help="The number of CPU threads.")] = 1,
    max_num_seqs: Annotated[
        int, typer.Option(help="The maximum number of requests in a batch.")
    ] = _ENGINE.max_num_seqs,
    max_num_batched_tokens: Annotated[
        int, typer.Option(help="The maximum number of tokens in an engine step.")
    ] = _ENGINE.max_num_batched_tokens,
    max_model_len: Annotated[
        int, typer.Option(help="The context length: prompt plus output tokens.")
    ] = _ENGINE.max_model_len,
    max_queue: Annotated[
        int, typer.Option(min=0, help="The maximum number of queued requests. Further ones get HTTP 503.")
    ] = MAX_QUEUE,
    speculate: Annotated[
        int,
        typer.Option(
            min=0,
            max=MOST_DRAFTED,
            metavar="K",
            help="Speculative decoding: draft K tokens in each step. 0 turns it off.",
        ),
    ] = 0,
    draft: Annotated[
        str | None,
        typer.Option(help="The draft model. Without one, drafts come from prompt lookup (n-grams)."),
    ] = None,
) -> None:
    """Serve a model on inferlab's own engine, with an OpenAI-compatible API."""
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
