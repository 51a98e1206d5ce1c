"""`inferlab size`."""

import gc
import json
import re
from typing import Annotated

import typer

from inferlab.architecture.gpu_names import card_taken
from inferlab.architecture.gpus import GPUS, listed_gpu
from inferlab.architecture.memory import Budget
from inferlab.errors import InputError
from inferlab.report.terminal import table
from inferlab.report.text import format_number, print_lines, unit_of
from inferlab.scenario.deployment import Deployment
from inferlab.serving.versions import CATALOG_VLLM, in_text, version_of

WEIGHTS_HELP = (
    "The weights' precision: {}bf16, fp8, fp8_block, nvfp4, mxfp4, int8 or int4. By default the checkpoint's."
)
KV_CACHE_HELP = "The KV cache's precision: {}bf16 or fp8. By default the checkpoint's."


def _breakdown(budget: Budget) -> dict[str, float]:
    """Of each GPU. The usable memory less the terms after it is the free cache."""
    terms = {"usable": budget.usable_bytes(), "loaded_weight": budget.weight_bytes, **budget.other_bytes}
    terms["free_cache"] = max(0, budget.cache_bytes())
    return {"memory_utilization": budget.utilization} | {
        f"rank_{name}_bytes": round(size) for name, size in terms.items()
    }


def _print(sizes: dict[str, float | str | None]) -> None:
    rows = [
        [
            re.sub("_(bytes|pct|gib)$", "", name),
            value if isinstance(value, str) else format_number(value, unit_of(name)),
        ]
        for name, value in sizes.items()
        if value is not None
    ]
    print_lines(table(["Quantity", "Value"], rows))


def size(
    model: Annotated[str, typer.Argument(help="A Hugging Face model id, a local folder or a config.json.")],
    context: Annotated[
        int, typer.Option(min=1, max=2**40, help="Tokens per request, prompt plus output.")
    ] = 4096,
    batch: Annotated[int, typer.Option(min=1, max=2**40, help="The number of concurrent requests.")] = 1,
    tensor_parallel: Annotated[
        int, typer.Option("--tensor-parallel", "--tp", min=1, help="The tensor-parallel size.")
    ] = 1,
    data_parallel: Annotated[
        int, typer.Option(help="The data-parallel attention size, for a mixture of experts.")
    ] = 1,
    expert_parallel: Annotated[int, typer.Option(help="The expert-parallel size.")] = 1,
    weights: Annotated[str | None, typer.Option(help=WEIGHTS_HELP.format("fp32, "))] = None,
    kv_cache: Annotated[str | None, typer.Option(help=KV_CACHE_HELP.format("fp32, "))] = None,
    gpu: Annotated[
        str | None, typer.Option(help=f"Also show the engine's memory budget on this GPU: {', '.join(GPUS)}.")
    ] = None,
    device_memory_gib: Annotated[
        float | None, typer.Option(help="Like --gpu, for any other GPU: its memory as CUDA reports it.")
    ] = None,
    engine: Annotated[str, typer.Option(help="vllm, sglang or trtllm.")] = "vllm",
    engine_version: Annotated[
        str | None, typer.Option(help=f"The vLLM version, 0.8 or later. By default {in_text(CATALOG_VLLM)}.")
    ] = None,
    memory_utilization: Annotated[
        float | None,
        typer.Option(
            "--memory-utilization",
            "--gpu-memory-utilization",
            help="The share of GPU memory to use. By default the engine's.",
        ),
    ] = None,
    max_num_seqs: Annotated[
        int | None,
        typer.Option(help="The maximum number of requests in a batch. By default the engine's on that GPU."),
    ] = None,
    max_num_batched_tokens: Annotated[
        int | None,
        typer.Option(help="The maximum number of tokens in a step. By default the engine's on that GPU."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with sizes in bytes.")] = False,
) -> None:
    """Estimate a model's memory from its config.json: weights, KV cache, and the requests that fit on a GPU."""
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
    try:
        stated.require_versioned_engine()
    except ValueError as error:
        raise InputError(str(error)) from error
    version = stated.engine_version or in_text(CATALOG_VLLM)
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
        server = ENGINES[str(stated.engine)].at(version_of(version))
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
            "engine_version": version if server.name == VLLM.name else None,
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
