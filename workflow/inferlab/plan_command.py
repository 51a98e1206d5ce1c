"""`inferlab plan`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inferlab.architecture.gpus import GPUS
from inferlab.errors import InputError
from inferlab.formats.documents import parse_yaml
from inferlab.planning.settings import Plan
from inferlab.report.text import listed, print_lines
from inferlab.scenario.objectives import limit_of
from inferlab.scenario.routing import ROUTED
from inferlab.size_command import KV_CACHE_HELP, WEIGHTS_HELP

if TYPE_CHECKING:
    from inferlab.planning.fleets import Planned
    from inferlab.report.decision import Brief

# The groups of --help.
_traffic = partial(typer.Option, rich_help_panel="Traffic")
_slo = partial(typer.Option, rich_help_panel="Latency objectives (SLOs)")
_fleet = partial(typer.Option, rich_help_panel="Fleet")
_engine = partial(typer.Option, rich_help_panel="Engine")
_output = partial(typer.Option, rich_help_panel="Output")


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


def _brief(settings: Plan, planned: "Planned") -> "Brief":
    """What a report of this plan would lead with."""
    from inferlab.report.ledger import Ledger, Source
    from inferlab.studies.plan.brief_decision import brief_of

    ledger = Ledger(Path(), [])
    options = Source(ledger, "options", ["gpu"], planned.options.to_pandas(), {})
    architectures = Source(ledger, "architectures", ["gpu", "change"], planned.architectures.to_pandas(), {})
    return brief_of("", settings, options.rows(), architectures)


def plan(
    model: Annotated[str, typer.Argument(help="A Hugging Face model id, a local folder or a config.json.")],
    trace: Annotated[
        str | None, _traffic(help="A request trace or log, with arrival times and token counts.")
    ] = None,
    layout: Annotated[
        str | None,
        _traffic(help="The trace's column names or units, where they are not recognised: '{time_unit: s}'."),
    ] = None,
    window: Annotated[
        tuple[float, float] | None,
        _traffic(metavar="FROM TO", help="Use only this part of the trace, in seconds from its start."),
    ] = None,
    prompt_tokens: Annotated[
        int | None, _traffic(help="The mean prompt length, without a trace. Lengths vary by ±50%.")
    ] = None,
    output_tokens: Annotated[
        int | None, _traffic(help="The mean output length, without a trace. Lengths vary by ±50%.")
    ] = None,
    rate: Annotated[
        float | None,
        _traffic(
            help="Requests per second. By default the trace's. A higher rate adds requests over the same duration."
        ),
    ] = None,
    daily: Annotated[
        tuple[float, float] | None,
        _traffic(
            metavar="TROUGH PEAK",
            help="Generate a day of traffic that varies between these requests per second.",
        ),
    ] = None,
    sessions: Annotated[
        str | None,
        _traffic(
            help="Generate multi-turn chats or agent sessions: '{turns: 8, think_s: 20, system_tokens: 2000}'."
        ),
    ] = None,
    max_tokens: Annotated[
        int | None,
        _traffic(help="The max_tokens that clients send. By default the traffic's longest output."),
    ] = None,
    cap_tokens: Annotated[int | None, _traffic(help="Truncate longer requests to this many tokens.")] = None,
    ttft: Annotated[
        list[str] | None,
        _slo(
            metavar="LIMIT",
            help="The limit on time to first token (TTFT) in seconds: 3, or p99=3 for a percentile. By default 2.",
        ),
    ] = None,
    tpot: Annotated[
        list[str] | None,
        _slo(
            metavar="LIMIT",
            help="The limit on time per output token (TPOT), in the same form. By default 0.1.",
        ),
    ] = None,
    e2e: Annotated[
        list[str] | None, _slo(metavar="LIMIT", help="The limit on end-to-end latency, in the same form.")
    ] = None,
    attainment: Annotated[
        float,
        _slo(help="The percentage of requests that must meet the limits that name no percentile."),
    ] = 90,
    confidence: Annotated[
        float | None,
        _slo(help="The required probability of meeting the SLOs, from 50 to 99 percent. By default 90."),
    ] = None,
    gpu: Annotated[
        list[str] | None,
        _fleet(
            help=f"A GPU to consider, as NAME or NAME=PRICE per GPU-hour. Repeat it for several: {', '.join(GPUS)}."
        ),
    ] = None,
    max_gpus: Annotated[int | None, _fleet(help="The largest fleet to try, in GPUs. By default 256.")] = None,
    survive: Annotated[
        str | None,
        _fleet(help="replica or node: add spares, so that the fleet serves its peak after losing one."),
    ] = None,
    whole_nodes: Annotated[bool, _fleet("--whole-nodes", help="Round the order up to whole nodes.")] = False,
    routing: Annotated[
        list[str] | None,
        _fleet(
            help=f"The load balancing policy: {', '.join(ROUTED)}. By default random. Repeat it to try several."
        ),
    ] = None,
    pools: Annotated[
        bool, _fleet("--pools", help="Plan disaggregated serving, with separate prefill and decode pools.")
    ] = False,
    prefill: Annotated[
        str | None,
        _fleet(help="Like --pools, with settings for the prefill pool: '{tensor_parallel: [1, 2]}'."),
    ] = None,
    kv_link: Annotated[
        float | None,
        _fleet(
            help="KV transfer bandwidth between the pools, in GB/s per GPU. By default that of the GPU's usual network."
        ),
    ] = None,
    cold_start: Annotated[
        float | None,
        _fleet(metavar="SECONDS", help="Tune an autoscaler for replicas that take this long to start."),
    ] = None,
    autoscale: Annotated[
        str | None,
        _fleet(help="Settings for the autoscaler: '{min_replicas: 2, schedule: {7: 4, 20: 2}}'."),
    ] = None,
    engine: Annotated[
        list[str] | None,
        _engine(help="vllm, sglang or trtllm. By default vllm. Repeat it to try several."),
    ] = None,
    engine_version: Annotated[
        str | None, _engine(help="The vLLM version, 0.8 or later. By default 0.24.")
    ] = None,
    weights: Annotated[str | None, _engine(help=WEIGHTS_HELP.format(""))] = None,
    kv_cache: Annotated[str | None, _engine(help=KV_CACHE_HELP.format(""))] = None,
    tensor_parallel: Annotated[
        list[int] | None,
        _engine(
            "--tensor-parallel",
            "--tp",
            help="A tensor-parallel size to try. Repeat it for several. By default 1, 2, 4 and 8.",
        ),
    ] = None,
    max_model_len: Annotated[
        int | None,
        _engine(help="The context length. By default the longest that fits."),
    ] = None,
    kv_offload: Annotated[
        float | None, _engine(help="Host memory for offloaded KV cache, in GiB per replica.")
    ] = None,
    speculate: Annotated[
        int | None,
        _engine(metavar="K", help="Speculative decoding: draft K tokens in each step. It needs --alpha."),
    ] = None,
    alpha: Annotated[
        float | None, _engine(help="The acceptance rate of drafted tokens, from 0 to 1.")
    ] = None,
    draft: Annotated[str | None, _engine(help="The draft model. By default an EAGLE head.")] = None,
    compare: Annotated[
        bool,
        _output(help="Also estimate what a cache-aware router, disaggregation or another engine would save."),
    ] = True,
    frontier: Annotated[
        bool,
        _output("--frontier", help="Also show the fleet needed with each SLO halved, doubled or removed."),
    ] = False,
    manifests: Annotated[
        Path | None,
        _output(metavar="FOLDER", help="Write each option's Kubernetes manifests to this folder."),
    ] = None,
    kubernetes: Annotated[
        str | None,
        _output(help="Settings for the manifests: '{name: chat, namespace: prod}'."),
    ] = None,
    as_json: Annotated[bool, _output("--json", help="Print the options as JSON.")] = False,
) -> None:
    """Size a GPU fleet for your traffic and latency objectives (SLOs): which GPUs, how many, and the cost.

    Give the traffic as --trace, or as --prompt-tokens, --output-tokens and --rate.

    It simulates the fleet, so it needs no GPU. Exits with 1 if no fleet meets the SLOs.
    """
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
        print_lines(
            describe_plan(settings, planned, _brief(settings, planned), writes_manifests=bool(manifests))
        )
    if not planned.options.num_rows:
        raise typer.Exit(1)
    if manifests:
        folders = write_manifests(manifests, planned.options.to_pylist(), settings.kubernetes)
        print_lines([f"The manifests are in {listed(map(str, folders))}."], sys.stderr if as_json else None)
