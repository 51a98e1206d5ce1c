"""What is said of a scenario beside its results: the columns that tell what was replayed, and the doubts."""

from inferlab.records.tables import Row
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.server import kv_link_of
from inferlab.scenario.traffic import MAX_TOKENS
from inferlab.serving.engine import Engine
from inferlab.serving.engines import ENGINES
from inferlab.serving.routing import ROUTERS
from inferlab.serving.start import WOULD_NOT_START

NO_PREFIXES = "and the trace has no shared ones (neither hash_ids nor sessions that carry their history)"


def doubts_of(scenario: Scenario) -> list[str]:
    doubts = list(scenario.pricer.verdict.doubts)
    if scenario.timings.engine not in (scenario.engine.name, Engine.name):
        timed = ENGINES[scenario.timings.engine].title
        doubts.append(
            f"the latency model was timed on {timed}, and the kernels of {scenario.engine.title} differ"
        )
    elif scenario.timings.engine == Engine.name and scenario.engine.policy is not Engine.policy:
        doubts.append(
            f"the latency model was fitted under vLLM's scheduling, and not {scenario.engine.title}'s"
        )
    if scenario.start and not scenario.cache.why_none:
        refusals = scenario.engine.refusals(scenario.start)
        doubts += [f"{scenario.engine.named()} {WOULD_NOT_START} it: {reason}" for reason in refusals]
        doubts += scenario.engine.reminders(scenario.start.launch)
    if scenario.timings.engine == Engine.name and scenario.deployment.weights:
        doubts.append("the steps take as long as those that were fitted, whatever `weights` is")
    doubts += _unused_parts(scenario)
    if (allowed := scenario.deployment.max_tokens) and scenario.offered.load.output_tokens.max() > allowed:
        doubts.append("some answers are longer than max_tokens, but are replayed in full")
    own = doubts_of(scenario.prefill) if scenario.prefill else []
    return doubts + [f"in the prefill pool, {doubt}" for doubt in own if doubt not in doubts]


def _unused_parts(scenario: Scenario) -> list[str]:
    """Those that this traffic gives nothing to do."""
    load, routing, unused = scenario.offered.load, scenario.deployment.routing, []
    needs, has_prefixes = ROUTERS[routing].needs, bool(load.prefixes and load.prefixes.are_shared())
    if needs == "prefixes" and not has_prefixes:
        unused.append(f"the router {routing} needs prefixes, {NO_PREFIXES}, so it only balances the load")
    if needs == "sessions" and not load.sessions:
        unused.append(
            f"the router {routing} needs sessions, and the trace has no session_id, so it only balances the rate"
        )
    if scenario.deployment.kv_offload and not has_prefixes:
        unused.append(f"kv_offload needs prefixes, {NO_PREFIXES}, so it changes nothing")
    if scenario.deployment.kv_link and not scenario.prefill:
        unused.append("kv_link is between two pools, and there is no prefill pool, so it changes nothing")
    if scenario.deployment.engine_version and not scenario.deployment.engine and not scenario.engine.version:
        unused.append(
            f"engine_version is vLLM's, and the engine is {scenario.engine.title}, so it changes nothing"
        )
    if "llm_d_weights" in scenario.deployment.model_fields_set and not routing.startswith("llm_d"):
        unused.append(f"llm_d_weights are llm-d's, and the router is {routing}, so they change nothing")
    if (own := scenario.server.scaling) and own.metric == "running":
        seats = own.replicas_a_pod * scenario.server.seats()
        if own.target * (1 + own.behavior.tolerance) >= seats:
            unused.append(
                f"a replica runs at most {seats} requests, so the autoscaler's target never adds one"
            )
    return unused


def _architecture_columns(scenario: Scenario) -> Row:
    reserves = scenario.engine.policy is not Engine.policy
    offload = scenario.deployment.kv_offload
    columns: Row = {
        "autoscale": scenario.deployment.autoscale and scenario.deployment.autoscale.in_words(),
        "has_experts": scenario.keys()["has_experts"],
        "max_tokens": scenario.server.max_tokens if reserves else None,
        "kv_offload_gib": offload and offload.size_gib,
    }
    if not (prefill := scenario.prefill):
        return columns
    link = kv_link_of(scenario.deployment, prefill.timings, scenario.timings)
    return columns | {
        "prefill_replicas": prefill.deployment.replicas,
        "prefill_gpus": prefill.deployment.gpu_count() * prefill.timings.host.tensor_parallel,
        "prefill_gpu": prefill.timings.gpu and prefill.timings.gpu.name,
        "kv_link_bandwidth_gb_per_s": link.bandwidth_gb_per_s,
    }


def columns_of(scenario: Scenario) -> Row:
    """What every table of replays says of its scenario."""
    deployment, timings, server, verdict = (
        scenario.deployment,
        scenario.timings,
        scenario.server,
        scenario.verdict(),
    )
    load = scenario.offered.load
    prompts, outputs = load.prompt_tokens[load.is_counted()], load.output_tokens[load.is_counted()]
    context, lengths = (timings.shape and timings.shape.max_context) or MAX_TOKENS, prompts + outputs
    link = None
    if deployment.tensor_parallel * server.ranks > 1:
        link = timings.link(deployment.parallelism(), deployment.link)
    return {
        **deployment.model_dump(include={"tensor_parallel", "data_parallel", "expert_parallel", "replicas"}),
        "max_num_seqs": server.max_num_seqs,
        "max_num_batched_tokens": server.max_num_batched_tokens,
        "timings": timings.name,
        "engine": scenario.engine.name,
        "routing": deployment.routing,
        "trace_duration_s": scenario.offered.duration_s,
        "trace_rate_per_s": scenario.offered.rate_per_s,
        "traffic_note": scenario.offered.note,
        "mean_prompt_tokens": prompts.mean(),
        "mean_output_tokens": outputs.mean(),
        "gate_passed": verdict.passed,
        "gate_reason": verdict.reason,
        "skipped": scenario.why_not(),
        "kv_blocks": scenario.cache.blocks,
        "device_memory_gib": scenario.cache.memory_gib,
        "precision": timings.sizing.describe_precision()
        if timings.sizing and scenario.cache.memory_gib
        else None,
        "link_bandwidth_gb_per_s": link and link.bandwidth_gb_per_s,
        "link_latency_us": link and link.latency_us,
        "has_front_end": bool(verdict.seen or server.request_ms or server.prompt_token_us),
        "estimated": "; ".join(verdict.estimated) or None,
        "doubts": "; ".join(doubts_of(scenario)) or None,
        "speculation": scenario.drafter.describe() if scenario.drafter else None,
        "shared_prefix_tokens": server.shared_prefix_tokens or None,
        **_architecture_columns(scenario),
        "past_model_context": int(((lengths > context) & (lengths <= server.max_model_len)).sum()),
    }
