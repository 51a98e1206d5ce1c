"""What a replay assumed and what weakens it, from the columns that every replayed row has."""

from collections.abc import Mapping
from typing import Any

from inferlab.report.decision import Grave, Weakness
from inferlab.report.ledger import Cited
from inferlab.report.text import stated_objectives
from inferlab.scenario.routing import ROUTED
from inferlab.scenario.tables import NOTABLE_BEYOND_PCT
from inferlab.serving.engines import ENGINES, SGLANG, TRTLLM
from inferlab.serving.start import WOULD_NOT_START


def _traffic(row: Cited) -> str:
    lengths = (
        f"{row.number('mean_prompt_tokens')} prompt tokens and {row.number('mean_output_tokens')} output tokens "
        "on average"
    )
    if not row.has("trace_rate_per_s"):
        return f"The requests have {lengths}."
    return (
        f"The trace lasts {row.number('trace_duration_s')} at {row.number('trace_rate_per_s')}, and its requests "
        f"have {lengths}."
    )


def attainment(row: Cited, objectives: Mapping[str, Any], is_sustained: bool = True) -> str:
    """A clause. Where a limit is on a percentile, no one share of the requests says whether it holds."""
    if any(isinstance(limit, Mapping) for limit in objectives.values()):
        return f"it {'meets' if is_sustained else 'does not sustain'} {stated_objectives(objectives)}"
    return f"{row.number('attainment_pct')} of the requests are within the limits of {stated_objectives(objectives)}"


def assumptions(row: Cited) -> list[str]:
    sentences = [_traffic(row)]
    if row["engine"] in (SGLANG.name, TRTLLM.name):
        sentences.append(f"The engine is {ENGINES[row['engine']].title}.")
    if row.has("traffic_note"):
        sentences.append(f"In the replay, {row.quote('traffic_note')}.")
    if row.has("device_memory_gib"):
        sentences.append(
            f"It assumes {row.number('device_memory_gib')} of memory on each GPU, which leaves "
            f"{row.number('kv_blocks')} KV blocks, and that {row.quote('precision')}."
        )
    elif row.has("kv_blocks"):
        sentences.append(f"It assumes memory for {row.number('kv_blocks')} KV blocks on each rank.")
    if row.has("shared_prefix_tokens"):
        sentences.append(
            f"It assumes that the first {row.number('shared_prefix_tokens')} tokens of each prompt are in the prefix "
            "cache; `shared_prefix_tokens` changes that."
        )
    if row.has("max_tokens"):
        sentences.append(
            f"It assumes that clients allow answers of {row.number('max_tokens')} tokens, for which the engine sets "
            "KV cache aside; `max_tokens` changes that."
        )
    if row.has("kv_offload_gib"):
        sentences.append(
            f"Each replica that prefills keeps prefixes in {row.number('kv_offload_gib')} of host memory."
        )
    if row.has("prefill_replicas"):
        kind = f" of the kind {row.name('prefill_gpu')}" if row.has("prefill_gpu") else ""
        gpus = f"{row.number('prefill_gpus')} {'GPU' if row['prefill_gpus'] == 1 else 'GPUs'}{kind}"
        sentences.append(
            f"A separate pool of {gpus} prefills, and each GPU moves keys and values at "
            f"{row.number('kv_link_bandwidth_gb_per_s')}; `kv_link` changes that."
        )
    if row.has("autoscale"):
        sentences.append(f"An autoscaler keeps {row.quote('autoscale')}.")
    if row.has("speculation"):
        sentences.append(f"It speculates: {row.quote('speculation')}.")
    if row.has("link_bandwidth_gb_per_s"):
        sentences.append(
            f"It assumes a link of {row.number('link_bandwidth_gb_per_s')} and "
            f"{row.number('link_latency_us')} between ranks."
        )
    if row["replicas"] > 1:
        sentences.append(f"It assumes that requests are {ROUTED[row['routing']]}; `routing` changes that.")
    return sentences


def fit_weaknesses(row: Cited) -> list[Weakness]:
    """What a capacity that is fitted to a log or to metrics must not be taken for."""
    ledger, folder = row.source.ledger, f"timings/{row['timings']}"
    if not ledger.has(f"{folder}/fit") or ledger.has(f"{folder}/probes"):
        return []
    fit = ledger.source(f"{folder}/fit").row()
    weaknesses: list[Weakness] = []
    if fit.has("most_replicas") and row["replicas"] == fit["replicas"] < fit["most_replicas"]:
        weaknesses.append(
            Grave(
                f"The fleet has {fit.number('replicas')} replicas now, and had {fit.number('most_replicas')} "
                "for part of this traffic",
                ". State `replicas` in the question to ask about that size.",
            )
        )
    if not fit.has("replicas"):
        weaknesses.append(
            Grave(
                "This is for the deployment as it was logged, on however many servers",
                ". If it has several, state their number as `replicas` beside the log.",
            )
        )
    if fit.has("is_cap_found") and fit["is_cap_found"] and row["max_num_seqs"] == fit["max_num_seqs"]:
        weaknesses.append(
            Grave(
                f"No more than {fit.number('max_num_seqs')} requests ran at once, which may be a client's or a "
                "gateway's cap, and not the server's",
                ". The server may then carry more: state its own `max_num_seqs` in the question.",
            )
        )
    return weaknesses


def basis_weaknesses(row: Cited) -> list[Weakness]:
    weaknesses: list[Weakness] = []
    if not row["gate_passed"]:
        weaknesses.append(Grave("Its latency model failed validation", f": {row.quote('gate_reason')}."))
    if row.has("beyond_seen"):
        weaknesses.append(
            Grave(
                "This is beyond the loads that the latency model was fitted to",
                f": {row.quote('beyond_seen')}.",
            )
        )
    if not row.has("kv_blocks"):
        weaknesses.append(
            Grave(
                "The size of the server's KV cache is not known",
                ". The estimate takes it as large enough, and the "
                "cautious end of its range as no larger than was seen in use. Give its entry of `timings` a "
                "`model` and a `gpu`, or `kv_blocks`.",
            )
        )
    if row["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        weaknesses.append(
            f"Of its steps, {row.number('beyond_range_pct')} lie beyond the range that was timed."
        )
    if row["past_model_context"]:
        weaknesses.append(
            f"{row.number('past_model_context')} requests are longer than the model's context, and a server "
            "would reject them. Set `max_model_len` or `cap_tokens`."
        )
    if row.has("estimated"):
        weaknesses.append(f"Some parts were not timed, and are estimated: {row.quote('estimated')}.")
    if row.has("doubts"):
        doubts = row.quote("doubts")
        cannot_run = Grave("It cannot be run as stated", f": {doubts}.")
        weaknesses.append(cannot_run if WOULD_NOT_START in row["doubts"] else f"Note that {doubts}.")
    if not row["has_front_end"]:
        weaknesses.append("The API server's own time is left out; `front_end` adds it.")
    return weaknesses
