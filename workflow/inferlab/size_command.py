"""`inferlab size`."""

import gc
import json
from typing import Annotated

import typer

from inferlab.architecture.gpu_names import card_taken
from inferlab.architecture.gpus import GPUS, listed_gpu
from inferlab.architecture.memory import Budget
from inferlab.report.text import format_number, one_line, unit_of
from inferlab.scenario.deployment import Deployment
from inferlab.serving.versions import CATALOG_VLLM, in_text, version_of

WEIGHTS_HELP = "bf16, fp8, fp8_block, nvfp4, mxfp4, int8 or int4. By default the checkpoint's."
KV_CACHE_HELP = "bf16 or fp8. By default the checkpoint's."


def _breakdown(budget: Budget) -> dict[str, float]:
    """Of each GPU. The usable memory less the terms after it is the free cache."""
    terms = {"usable": budget.usable_bytes(), "loaded_weight": budget.weight_bytes, **budget.other_bytes}
    terms["free_cache"] = max(0, budget.cache_bytes())
    return {"memory_utilization": budget.utilization} | {
        f"rank_{name}_bytes": round(size) for name, size in terms.items()
    }


def _print(sizes: dict[str, float | str | None]) -> None:
    for name, value in sizes.items():
        if value is not None:
            shown = one_line(value) if isinstance(value, str) else format_number(value, unit_of(name))
            print(f"{name.removesuffix('_bytes').removesuffix('_pct').removesuffix('_gib'):22} {shown}")


def size(
    model: Annotated[str, typer.Argument(help="A Hub id, a folder or its config.json.")],
    context: Annotated[int, typer.Option(min=1, max=2**40, help="Tokens of each request.")] = 4096,
    batch: Annotated[int, typer.Option(min=1, max=2**40, help="Requests at once.")] = 1,
    tensor_parallel: Annotated[
        int, typer.Option("--tensor-parallel", "--tp", min=1, help="GPUs that share the model.")
    ] = 1,
    data_parallel: Annotated[int, typer.Option(help="Ranks that share only the experts.")] = 1,
    expert_parallel: Annotated[int, typer.Option(help="Groups between which the experts are divided.")] = 1,
    weights: Annotated[str | None, typer.Option(help=f"fp32, {WEIGHTS_HELP}")] = None,
    kv_cache: Annotated[str | None, typer.Option(help=f"fp32, {KV_CACHE_HELP}")] = None,
    gpu: Annotated[
        str | None, typer.Option(help=f"Also show how the engine divides its memory: {', '.join(GPUS)}.")
    ] = None,
    device_memory_gib: Annotated[
        float | None, typer.Option(help="The same for any GPU, by the memory that CUDA reports.")
    ] = None,
    engine: Annotated[str, typer.Option(help="vllm, sglang or trtllm.")] = "vllm",
    engine_version: Annotated[str, typer.Option(help="Of vLLM, from 0.8.")] = in_text(CATALOG_VLLM),
    memory_utilization: Annotated[
        float | None,
        typer.Option("--memory-utilization", "--gpu-memory-utilization", help="By default the engine's."),
    ] = None,
    max_num_seqs: Annotated[int | None, typer.Option(help="By default the engine's on that GPU.")] = None,
    max_num_batched_tokens: Annotated[
        int | None, typer.Option(help="By default the engine's on that GPU.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for a program.")] = False,
) -> None:
    """Parameters, weights and KV cache, from config.json alone. With a GPU, how the engine divides its memory."""
    stated = Deployment.model_validate(
        {
            "weights": weights,
            "kv_cache": kv_cache,
            "device_memory_gib": device_memory_gib,
            "tensor_parallel": tensor_parallel,
            "data_parallel": data_parallel,
            "expert_parallel": expert_parallel,
            "engine": engine,
            "engine_version": engine_version,
            "memory_utilization": memory_utilization,
            "max_num_seqs": max_num_seqs,
            "max_num_batched_tokens": max_num_batched_tokens,
        }
    )
    device = listed_gpu(gpu) if gpu else None
    from inferlab.architecture.described import shape_at, sizing_at
    from inferlab.architecture.hub import model_folder
    from inferlab.serving.default_launch import default_launch
    from inferlab.serving.engines import ENGINES, VLLM

    folder = model_folder(model, "config")
    sizing, parallelism = sizing_at(folder), stated.parallelism()
    sizes = stated.describe(sizing, context, batch, parallelism)
    memory_gib = stated.memory_gib(device)
    sizes |= {"device_memory_gib": memory_gib, "requests_that_fit": None}
    if memory_gib:
        server = ENGINES[str(stated.engine)].at(version_of(engine_version))
        launch = default_launch(
            server, stated, sizing, parallelism, device, memory_gib, max_num_seqs, max_num_batched_tokens
        )
        shape = shape_at(folder) if sizing.token_bytes() else None  # only a model with attention has one
        launch = launch._replace(shape=shape)
        budget = server.budget(launch)
        paging = server.paging(launch, stated.block_size, server.caches_prefixes(sizing))
        sizes |= {
            "requests_that_fit": paging.requests(budget.cache_bytes(), context),
            "gpu": device and device.name,
            "engine": server.name,
            "engine_version": stated.engine_version if server.name == VLLM.name else None,
            "max_num_seqs": launch.max_num_seqs,
            "max_num_batched_tokens": launch.max_num_batched_tokens,
            **_breakdown(budget),
            "memory_utilization": server.utilization(launch),
            "kv_tokens": paging.tokens(budget.cache_bytes()),
            "note": card_taken(gpu) if gpu else None,
        }
    gc.freeze()  # or the exit would walk every object
    if as_json:
        print(json.dumps(sizes, indent=2))
    else:
        _print(sizes)
