"""`inferlab size`."""

import gc
import json
from typing import Annotated

import typer

from inferlab.architecture.gpus import GPUS, listed_gpu
from inferlab.architecture.memory import Memory
from inferlab.report.text import format_number, one_line, unit_of

WEIGHTS_HELP = "bf16, fp8, nvfp4, mxfp4 or int4. By default the checkpoint's."
KV_CACHE_HELP = "bf16 or fp8. By default the checkpoint's."


def size(
    model: Annotated[str, typer.Argument(help="A Hub id, a folder or its config.json.")],
    context: Annotated[int, typer.Option(min=1, max=2**40, help="Tokens of each request.")] = 4096,
    batch: Annotated[int, typer.Option(min=1, max=2**40, help="Requests at once.")] = 1,
    tensor_parallel: Annotated[
        int, typer.Option("--tensor-parallel", "--tp", min=1, help="GPUs that share the model.")
    ] = 1,
    weights: Annotated[str | None, typer.Option(help=f"fp32, {WEIGHTS_HELP}")] = None,
    kv_cache: Annotated[str | None, typer.Option(help=f"fp32, {KV_CACHE_HELP}")] = None,
    gpu: Annotated[
        str | None, typer.Option(help=f"Also say how many requests fit on it: {', '.join(GPUS)}.")
    ] = None,
    device_memory_gib: Annotated[float | None, typer.Option(help="The same for any GPU.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for a program.")] = False,
) -> None:
    """Parameters, weights and KV cache, from config.json alone."""
    memory = Memory.model_validate(
        {"weights": weights, "kv_cache": kv_cache, "device_memory_gib": device_memory_gib}
    )
    device = listed_gpu(gpu) if gpu else None
    from inferlab.architecture.described import sizing_at
    from inferlab.architecture.hub import model_folder

    sizing = sizing_at(model_folder(model, "config"))
    sizes = memory.describe(sizing, context, batch, tensor_parallel, device)
    gc.freeze()  # or the exit would walk every object
    if as_json:
        print(json.dumps(sizes, indent=2))
        return
    for name, value in sizes.items():
        if value is not None:
            shown = one_line(value) if isinstance(value, str) else format_number(value, unit_of(name))
            print(f"{name.removesuffix('_bytes').removesuffix('_pct').removesuffix('_gib'):22} {shown}")
