"""The `inferlab` command. Each subcommand imports what it needs, so none waits for another's torch."""

import gc
import json
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from inferlab.architecture.memory import Memory
from inferlab.engine.settings import MAX_QUEUE, EngineSettings
from inferlab.errors import InputError
from inferlab.report.text import format_number, one_line, unit_of
from inferlab.settings import Runtime, describe_mistakes

_ENGINE = EngineSettings()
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


@app.command()
def trace(
    identifier: Annotated[str, typer.Argument(metavar="ID", help="Point at a number in the report for it.")],
    results: Annotated[Path, typer.Option(help="The results folder.")] = Path("results"),
) -> None:
    """Follow a number of the report down to its measurements and input files."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.trace import trace

    _print(trace(ResultsFolder(results), identifier))


@app.command()
def verify(results: Annotated[Path, typer.Argument(help="The results folder.")] = Path("results")) -> None:
    """Name whatever is edited, missing or stale, and exit with 1 if anything is."""
    from inferlab.audit.folder import ResultsFolder
    from inferlab.audit.verify import NOTE, verify

    findings = verify(folder := ResultsFolder(results))
    _print(f"{state}: {path}: {detail}" for state, path, detail in findings)
    if any(finding.state != NOTE for finding in findings):
        raise typer.Exit(1)
    print(f"The chain of {len(folder.stamps)} tables holds. For settings edited since, ask `snakemake -n`.")


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="A")],
    second: Annotated[Path, typer.Argument(metavar="B")],
    tolerance_pct: Annotated[float, typer.Option(min=0, help="A smaller change is never a move.")] = 15,
    only_worse: Annotated[bool, typer.Option("--only-worse", help="Let improvements pass.")] = False,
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
    if verdicts <= {"lost", "new"}:
        raise InputError("The two folders have no metric in common.")
    _print(describe(found))
    if verdicts & {"worse", "lost"} or ("better" in verdicts and not only_worse):
        raise typer.Exit(1)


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
    device: str = "auto",
    dtype: str = "auto",
    threads: int = 1,
    max_num_seqs: int = _ENGINE.max_num_seqs,
    max_num_batched_tokens: int = _ENGINE.max_num_batched_tokens,
    max_model_len: int = _ENGINE.max_model_len,
    max_queue: Annotated[
        int, typer.Option(min=0, help="Waiting requests, past which it answers 503.")
    ] = MAX_QUEUE,
) -> None:
    """Serve a model behind OpenAI's chat, completion and model routes."""
    runtime = Runtime.model_validate({"device": device, "dtype": dtype, "threads": threads})
    settings = EngineSettings(
        model=model,
        max_num_seqs=max_num_seqs,
        max_num_batched_tokens=max_num_batched_tokens,
        max_model_len=max_model_len,
    )
    from inferlab.architecture.hub import model_folder
    from inferlab.engine.server.serve import serve

    serve(model_folder(model, "weights"), settings, runtime, host, port, max_queue)


@app.command()
def size(
    model: Annotated[str, typer.Argument(help="A Hub id, a folder or its config.json.")],
    context: Annotated[int, typer.Option(min=1, max=2**40, help="Tokens of each request.")] = 4096,
    batch: Annotated[int, typer.Option(min=1, max=2**40)] = 1,
    tensor_parallel: Annotated[int, typer.Option("--tensor-parallel", "--tp", min=1)] = 1,
    weight_bits: float = 16,
    kv_bits: float = 16,
    device_memory_gib: Annotated[float | None, typer.Option(help="Also say how many requests fit.")] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Parameters, weights and KV cache, from config.json alone."""
    memory = Memory(weight_bits=weight_bits, kv_bits=kv_bits, device_memory_gib=device_memory_gib)
    import inferlab.quick_start  # noqa: F401
    from inferlab.architecture.config import read_config
    from inferlab.architecture.hub import model_folder
    from inferlab.architecture.layers import sizing_of

    folder = Path(model).parent if Path(model).name == "config.json" else model_folder(model, "config")
    sizes = memory.describe(sizing_of(read_config(folder)), context, batch, tensor_parallel)
    gc.freeze()  # or the exit would walk every object
    if as_json:
        print(json.dumps(sizes, indent=2))
        return
    for name, value in sizes.items():
        if value is not None:
            print(
                f"{name.removesuffix('_bytes').removesuffix('_pct'):22} {format_number(value, unit_of(name))}"
            )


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
