"""`inferlab plan`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from inferlab.architecture.gpus import GPUS
from inferlab.errors import InputError
from inferlab.formats.documents import parse_yaml
from inferlab.planning.settings import Plan
from inferlab.report.text import listed, print_lines
from inferlab.scenario.objectives import limit_of
from inferlab.scenario.routing import ROUTED
from inferlab.size_command import KV_CACHE_HELP, WEIGHTS_HELP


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


def _autoscale(text: str | None, cold_start_s: float | None) -> object:
    stated = None if text is None else parse_yaml(text, "--autoscale")
    if cold_start_s is None or not isinstance(stated, dict | None):
        return stated
    return (stated or {}) | {"cold_start_s": cold_start_s}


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
    daily: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="TROUGH PEAK",
            help="Draw a day between these requests per second, around the typical lengths.",
        ),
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
    engine: Annotated[
        list[str] | None,
        typer.Option(help="vllm, sglang or trtllm. By default vllm. Repeat it to try several."),
    ] = None,
    pools: Annotated[bool, typer.Option("--pools", help="Plan separate prefill and decode pools.")] = False,
    prefill: Annotated[
        str | None,
        typer.Option(help="The same, with the prefill pool as in a config: '{tensor_parallel: [1, 2]}'."),
    ] = None,
    kv_link: Annotated[
        float | None,
        typer.Option(help="GB/s of each GPU between the pools. By default the catalog's network."),
    ] = None,
    kv_offload: Annotated[
        float | None, typer.Option(help="GiB of host memory in which each replica keeps prefixes.")
    ] = None,
    sessions: Annotated[
        str | None,
        typer.Option(
            help="Draw chats or agents around the typical lengths: '{turns: 8, think_s: 20, system_tokens: 2000}'."
        ),
    ] = None,
    cold_start: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Tune an autoscaler, for replicas that take this long to start."
        ),
    ] = None,
    autoscale: Annotated[
        str | None,
        typer.Option(
            help="The same, with any of its keys as in a config: '{min_replicas: 2, schedule: {7: 4, 20: 2}}'."
        ),
    ] = None,
    manifests: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write each option's Kubernetes manifests there.")
    ] = None,
    kubernetes: Annotated[
        str | None,
        typer.Option(help="The cluster that they are for, as in a config: '{name: chat, namespace: prod}'."),
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(help="The answers that clients allow. By default the longest one.")
    ] = None,
    compare: Annotated[
        bool, typer.Option(help="Also say what a router, pools and the other engines would save.")
    ] = True,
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
        "engine": engine,
        "prefill": parse_yaml(prefill, "--prefill") if prefill else {} if pools else None,
        "kv_link": None if kv_link is None else {"bandwidth_gb_per_s": kv_link},
        "kv_offload": None if kv_offload is None else {"size_gib": kv_offload},
        "sessions": sessions and parse_yaml(sessions, "--sessions"),
        "daily": daily and {"trough_per_s": daily[0], "peak_per_s": daily[1]},
        "autoscale": _autoscale(autoscale, cold_start),
        "kubernetes": kubernetes and parse_yaml(kubernetes, "--kubernetes"),
        "max_tokens": max_tokens,
        "compare": compare,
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
    if kubernetes and not manifests:
        raise InputError("--kubernetes describes the cluster for --manifests FOLDER, so give that too.")
    if manifests and manifests.exists() and not manifests.is_dir():
        raise InputError(f"--manifests {manifests} is a file, and must be a folder.")
    from inferlab.manifests.files import write_manifests
    from inferlab.planning.fleets import demand_of, plan_fleets
    from inferlab.planning.printing import describe_plan, describe_shortfalls

    planned = plan_fleets(settings, demand_of(settings))
    if as_json or not planned.options.num_rows:
        print_lines((*describe_shortfalls(planned.dropped), *settings.cards_taken()), sys.stderr)
    if as_json:
        compared = planned.architectures.to_pylist()
        options = [
            option | {"architectures": [row for row in compared if row["gpu"] == option["gpu"]]}
            for option in planned.options.to_pylist()
        ]
        print(json.dumps(options, indent=2))
    elif planned.options.num_rows:
        print_lines(describe_plan(settings, planned))
    if not planned.options.num_rows:
        raise typer.Exit(1)
    if manifests:
        folders = write_manifests(manifests, planned.options.to_pylist(), settings.kubernetes)
        print_lines([f"The manifests are in {listed(map(str, folders))}."], sys.stderr if as_json else None)
