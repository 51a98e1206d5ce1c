"""The `inferlab` command. Each subcommand imports what it needs, so none waits for another's torch."""

import gc
import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from inferlab.architecture.memory import Memory
from inferlab.engine.settings import MAX_QUEUE, EngineSettings
from inferlab.errors import InputError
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
    with _light_imports():
        from inferlab.architecture.config import read_config
        from inferlab.architecture.hub import model_folder
        from inferlab.architecture.layers import sizing_of
        from inferlab.report.text import format_number, unit_of

        folder = Path(model).parent if Path(model).name == "config.json" else model_folder(model, "config")
        sizes = memory.describe(sizing_of(read_config(folder)), context, batch, tensor_parallel)
    if as_json:
        print(json.dumps(sizes, indent=2))
        return
    for name, value in sizes.items():
        if value is not None:
            print(
                f"{name.removesuffix('_bytes').removesuffix('_pct'):22} {format_number(value, unit_of(name))}"
            )


@contextmanager
def _light_imports() -> Iterator[None]:
    """transformers imports these wherever they are installed, which is a fifth of the time that `size` takes."""
    hidden = [name for name in ("scipy", "sklearn") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or the exit would walk every object
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"inferlab: {error}")
    except ValidationError as error:
        sys.exit(f"inferlab: an option is not valid:\n{describe_mistakes(error)}")
