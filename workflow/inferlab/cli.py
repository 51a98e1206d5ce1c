"""The `inferlab` command. Each subcommand imports what it needs, so none waits for another's torch."""

import json
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from inferlab.architecture.gpus import GPUS
from inferlab.engine.settings import MAX_QUEUE, EngineSettings
from inferlab.errors import InputError
from inferlab.formats.documents import parse_yaml
from inferlab.pipeline.study_folder import Question, create_study_folder
from inferlab.planning.settings import Plan
from inferlab.report.text import one_line
from inferlab.scenario.deployment import ROUTED
from inferlab.scenario.objectives import limit_of
from inferlab.settings import Runtime, describe_mistakes
from inferlab.size_command import KV_CACHE_HELP, WEIGHTS_HELP, size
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
    _print(found.lines)
    if found.changed:
        _print(
            [f"This number may be out of date: {', '.join(sorted(found.changed))} changed after it was made."]
        )
        raise typer.Exit(1)


@app.command()
def verify(results: Annotated[Path, typer.Argument(help="The results folder.")] = Path("results")) -> None:
    """Name whatever is edited, missing or stale, and exit with 1 if anything is."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.verify import NOTE, verify

    findings = verify(folder := ResultsFolder(results))
    _print(f"{state}: {path}: {detail}" for state, path, detail in findings)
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
    _print(f"  {line}" for line in lines)
    found = changes(*folders, tolerance_pct)
    verdicts = {change.verdict for change in found}
    if not any(change.first and change.second for change in found):
        raise InputError("The two folders have no metric in common.")
    _print(describe(found, only_worse))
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

    _print(listing(ResultsFolder(context.obj)))


@measurements.command("remove")
def remove_measurements(
    context: typer.Context,
    identifiers: Annotated[list[str], typer.Argument(metavar="ID...", help="As the list shows them.")],
) -> None:
    """Delete stored measurements for good."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.measurements import remove

    _print(remove(ResultsFolder(context.obj), identifiers))


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line))  # a terminal would obey the control characters in an id or a path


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


def _offer(text: str) -> tuple[str, dict[str, str]]:
    """From NAME, NAME=PRICE, or either followed by `,KEY=VALUE` for a GPU that is described."""
    first, *figures = text.split(",")
    name, _, price = first.partition("=")
    if not all("=" in figure for figure in figures):
        raise InputError(
            f"--gpu {text}: give one GPU for each --gpu, as NAME or NAME=PRICE with a decimal point."
        )
    fields = dict(figure.strip().split("=", 1) for figure in figures)
    return name.strip(), fields | ({"price_per_gpu_hour": price} if price else {})


@app.command()
def plan(
    model: Annotated[str, typer.Argument(help="A Hub id, a folder or its config.json.")],
    trace: Annotated[str | None, typer.Option(help="A file of requests, as a replay takes.")] = None,
    layout: Annotated[
        str | None,
        typer.Option(help="What the trace does not say of itself, as in a config: '{time_unit: s}'."),
    ] = None,
    window: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="FROM TO", help="Read only these seconds of the trace."),
    ] = None,
    prompt_tokens: Annotated[
        int | None, typer.Option(help="A typical prompt's length, ±50%, in place of a trace.")
    ] = None,
    output_tokens: Annotated[int | None, typer.Option(help="A typical answer's length, ±50%.")] = None,
    rate: Annotated[
        float | None,
        typer.Option(help="Requests per second, added over the same time. By default the trace's."),
    ] = None,
    ttft: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT",
            help="On time to first token: seconds, or a percentile as in p99=3. By default 2.",
        ),
    ] = None,
    tpot: Annotated[
        list[str] | None,
        typer.Option(metavar="LIMIT", help="The same on time per output token. By default 0.1."),
    ] = None,
    e2e: Annotated[
        list[str] | None, typer.Option(metavar="LIMIT", help="The same on end-to-end latency.")
    ] = None,
    attainment: Annotated[
        float,
        typer.Option(help="The percentage of requests that must meet the limits that name no percentile."),
    ] = 90,
    routing: Annotated[
        list[str] | None,
        typer.Option(help=f"{', '.join(ROUTED)}. By default random. Repeat it to try several."),
    ] = None,
    gpu: Annotated[
        list[str] | None,
        typer.Option(help=f"NAME or NAME=PRICE per hour, once for each: {', '.join(GPUS)}."),
    ] = None,
    weights: Annotated[str | None, typer.Option(help=WEIGHTS_HELP)] = None,
    kv_cache: Annotated[str | None, typer.Option(help=KV_CACHE_HELP)] = None,
    tensor_parallel: Annotated[
        list[int] | None,
        typer.Option("--tensor-parallel", "--tp", help="Degrees to try. By default 1, 2, 4 and 8."),
    ] = None,
    cap_tokens: Annotated[int | None, typer.Option(help="Shorten longer requests to this.")] = None,
    max_gpus: Annotated[int | None, typer.Option(help="The largest fleet to try. By default 256.")] = None,
    confidence: Annotated[
        float | None,
        typer.Option(
            help="The least probability of meeting the objectives, from 50 to 99 percent. By default 90."
        ),
    ] = None,
    survive: Annotated[
        str | None, typer.Option(help="replica or node: order enough to serve the peak with one lost.")
    ] = None,
    whole_nodes: Annotated[
        bool, typer.Option("--whole-nodes", help="Order whole nodes, and fill them.")
    ] = False,
    frontier: Annotated[
        bool,
        typer.Option("--frontier", help="Also show the fleet for each limit halved, doubled and left out."),
    ] = False,
    engine_version: Annotated[str | None, typer.Option(help="Of vLLM, from 0.8. By default 0.24.")] = None,
    max_model_len: Annotated[
        int | None,
        typer.Option(help="The most tokens of a request. By default the longest context that fits."),
    ] = None,
    speculate: Annotated[
        int | None, typer.Option(metavar="K", help="Draft this many tokens in each step.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="The chance that a drafted token is accepted.")] = None,
    draft: Annotated[
        str | None, typer.Option(help="The model that drafts. By default an EAGLE head.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for a program.")] = False,
) -> None:
    """Which GPUs, how many, which flags, and at what cost. It needs no GPU, and exits with 1 if none will do."""
    offers = dict(map(_offer, gpu or []))
    if len(offers) < len(gpu or []):
        raise InputError("A GPU is given twice. Give each one --gpu, with one price.")
    flags = {"ttft": ttft, "tpot": tpot, "e2e": e2e}
    limits = {f"{name}_s": limit_of(texts, f"--{name}") for name, texts in flags.items() if texts}
    stated: dict[str, object] = {
        "model": model,
        "trace": trace,
        "layout": layout and parse_yaml(layout.removeprefix("layout:"), "--layout"),
        "window_s": window,
        "prompt_tokens": prompt_tokens,
        "output_tokens": output_tokens,
        "rate_per_s": rate,
        "objectives": limits | {"attainment_pct": attainment},
        "routing": routing,
        "gpus": offers,
        "weights": weights,
        "kv_cache": kv_cache,
        "tensor_parallel": tensor_parallel,
        "cap_tokens": cap_tokens,
        "max_gpus": max_gpus,
        "confidence_pct": confidence,
        "survive": survive,
        "whole_nodes": whole_nodes,
        "frontier": frontier and not as_json,
        "engine_version": engine_version,
        "max_model_len": max_model_len,
    }
    if speculate is not None or alpha is not None or draft:
        if speculate is None or alpha is None:
            raise InputError("Speculation needs both --speculate K and --alpha.")
        stated["speculation"] = {"k": speculate, "alpha": alpha, "draft": draft}
    settings = Plan.model_validate({name: value for name, value in stated.items() if value is not None})
    from inferlab.planning.fleets import demand_of, plan_fleets
    from inferlab.planning.printing import describe_plan, describe_shortfalls

    planned = plan_fleets(settings, demand_of(settings))
    if as_json or not planned.options.num_rows:
        for line in (*describe_shortfalls(planned.dropped), *settings.cards_taken()):
            print(one_line(line), file=sys.stderr)
    if as_json:
        print(json.dumps(planned.options.to_pylist(), indent=2))
    elif planned.options.num_rows:
        _print(describe_plan(settings, planned))
    if not planned.options.num_rows:
        raise typer.Exit(1)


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
