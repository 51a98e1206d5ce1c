"""What rate a search finds."""

import json
from dataclasses import replace
from typing import Any

from inferlab.report.basis import attainment, fit_weaknesses
from inferlab.report.decision import Brief, Decision, Grave, Origin, Rank, Weakness
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import code, stated_objectives
from inferlab.scenario.deployment import Deployment
from inferlab.serving.engines import ENGINES
from inferlab.serving.versions import version_of
from inferlab.studies.replay.confirmed_peak import missed_column, real_loads_of, with_real_loads
from inferlab.studies.replay.decisions import (
    Replays,
    configuration_of,
    not_known,
    subject_of_replay,
    with_its_basis,
)
from inferlab.studies.replay.slos import Stated, has_shared_limits, slo_latencies

NEAR_SATURATION = 0.99  # the rate is rounded down to three digits
FAR_BELOW_SATURATION = 0.1


def _flags(row: Cited) -> str:
    """Of one replica, as its engine names them. A server that is known only by its requests has none."""
    engine, search = (
        ENGINES[row["engine"]],
        row.source.ledger.stamp(f"replay/capacity/{row['search']}/probes"),
    )
    settings = search["spec"]["configurations"] | json.loads(row["other_settings"] or "{}")
    settings |= {name: row[name] for name in ("replicas", "max_num_seqs", "max_num_batched_tokens")}
    if version := settings.get("engine_version"):
        engine = engine.at(version_of(version))
    settings["tensor_parallel"] = row["tensor_parallel"] if row["tensor_parallel"] > 1 else None
    if not engine.program:
        return ""
    deployment = Deployment.model_validate(
        {name: settings[name] for name in Deployment.model_fields if settings.get(name) is not None}
    )
    drafting = deployment.speculation.drafting() if deployment.speculation else None

    def started(pool: Deployment, role: str | None) -> str:
        keys = pool.stated() | {"role": role, "has_experts": row["has_experts"]}
        keys["kv_tokens"] = pool.kv_blocks and pool.kv_blocks * pool.block_size
        return code(
            engine.command(["MODEL"], keys | ({"kv_offload": None} if role == "decode" else {}), drafting)
        )

    def in_pool(pool: Deployment, role: str, count: str) -> str:
        where = f"each of {row.number(count)} {role} replicas" if row[count] > 1 else f"the {role} replica"
        return f"{started(pool, role)} on {where}"

    if prefill := deployment.prefill_pool():
        return f"{in_pool(prefill, 'prefill', 'prefill_replicas')}, and {in_pool(deployment, 'decode', 'replicas')}"
    each = f" on each of {row.number('replicas')} replicas" if row["replicas"] > 1 else ""
    return started(deployment, None) + each


def _latencies(row: Cited, objectives: Stated) -> str:
    share = f", with {row.number('attainment_pct')} of requests within the limits"
    return slo_latencies(row, objectives) + (share if has_shared_limits(objectives) else "")


def _no_rate(best: Cited, objectives: Stated) -> tuple[str, list[str]]:
    """The answer and its evidence."""
    answer = f"**None** meets {stated_objectives(objectives)}, even at a very low rate."
    if best["rejected_pct"] > 0:
        answer += (
            f" At any rate, {best.number('rejected_pct')} of the requests are rejected: they have no tokens, or "
            "exceed `max_model_len` or the KV cache. Raise those, or set `cap_tokens`."
        )
    elif best["p90_queued_s"] > best["p90_ttft_s"] / 2:
        answer += (
            " The requests arrive in bursts that stay bursts at any rate, and queue behind each other. If the "
            "trace's clock is coarse, give it finer arrival times. Otherwise use more replicas, or "
            "simulate `concurrency`."
        )
    else:
        answer += " Loosen the objectives, or try more tensor parallelism or a faster GPU."
    return answer, [
        f"An estimate. At best, with {configuration_of(best)}, it has {_latencies(best, objectives)}."
    ]


def _rate(rows: list[Cited], objectives: dict[str, Any]) -> tuple[str, list[str]]:
    """The answer and its evidence."""
    best = rows[0]
    answer = (
        f"**Up to {best.number('rate_per_s')}** ({best.number('rate_low_per_s')} to "
        f"{best.number('rate_high_per_s')}), at which {attainment(best, objectives)}. "
        f"That is on {ENGINES[best['engine']].title}, with {configuration_of(best)}."
    )
    if best.has("cost_per_million_tokens"):
        answer += f" A million output tokens cost {best.number('cost_per_million_tokens')}."
    fastest = max((row for row in rows if row["sustained"]), key=lambda row: row["rate_per_s"])
    if fastest["rate_per_s"] > best["rate_per_s"]:
        answer += " That gets the most from each GPU; "
        answer += f"with {configuration_of(fastest)}, it carries {fastest.number('rate_per_s')}."
    evidence = (
        f"An estimate, confirmed by a simulation of {best.number('requests')} requests at that rate with the latency "
        f"model {best.name('timings')}, which gave {slo_latencies(best, objectives)}. With a tenth more traffic, "
        f"{best.number('tenth_above_attainment_pct')} of requests are within the limits. Above "
        f"{best.number('saturation_per_s')} the queue grows without bound."
    )
    return answer, [evidence]


def _search_doubts(rows: list[Cited]) -> list[Weakness]:
    best = rows[0]
    doubts: list[Weakness] = []
    if best["sustained"] and best["rate_per_s"] > NEAR_SATURATION * best["saturation_per_s"]:
        doubts.append(Grave("Leave headroom", ": the rate is bounded by throughput, not by the objectives."))
    if best["sustained"] and best["tenth_above_attainment_pct"] >= best["attainment_pct"] - 1:
        doubts.append(
            "A tenth more traffic still looks good only because the traffic ends before its queue has grown."
        )
    if best["sustained"] and best["rate_per_s"] < FAR_BELOW_SATURATION * best["saturation_per_s"]:
        doubts.append(
            "The rate is the trace's mean, and far below saturation: its bursts or the objectives decide it."
        )
    if best["sustained"] and best["rejected_pct"] > 0:
        doubts.append(
            Grave(
                f"At any rate, {best.number('rejected_pct')} of the requests are rejected",
                ", and count as misses.",
            )
        )
    skipped = {row["tensor_parallel"]: row for row in rows if row.has("skipped")}
    for row in skipped.values():
        doubts.append(
            f"Tensor parallelism {row.number('tensor_parallel')} was skipped: {row.quote('skipped')}."
        )
    return doubts


def _capacity_brief(best: Cited, objectives: Stated) -> Brief:
    which = f" (the search {best.name('search')})" if best.source.frame["search"].nunique() > 1 else ""
    if not best["sustained"]:
        sentence = (
            f"No request rate meets the SLOs{which}: nearly idle, it has {_latencies(best, objectives)}."
        )
        return Brief(
            sentence,
            Origin.ESTIMATED,
            verdict="No request rate meets the SLOs: change them or the deployment",
        )
    fleet = f"A fleet of {best.number('replicas')} replicas" if best["replicas"] > 1 else "It"
    gpus = f" on {best.counted('gpus', 'GPU')}" if best["gpus"] > best["replicas"] else ""
    sentence = f"{fleet} carries up to {best.estimate('rate', '_per_s')}{gpus} within the SLOs{which}."
    if best.has("cost_per_million_tokens"):
        sentence += f" At that rate, a million output tokens cost {best.number('cost_per_million_tokens')}."
    return Brief(
        sentence,
        Origin.ESTIMATED,
        paste=_flags(best),
        verdict=f"It carries up to {best.number('rate_per_s')}",
    )


def _estimate(replays: Replays, rows: list[Cited], probes: Source) -> Decision:
    best = rows[0]
    question = f"What request rate can {best.name('search')} carry?"
    subject = subject_of_replay(replays, best, probes.name)
    if best.has("skipped"):
        why = f"The search was skipped: {best.quote('skipped')}."
        return not_known(best, question, subject, f"The capacity of {best.name('search')}", why)
    objectives = probes.stamp["spec"]["configurations"]["objectives"]
    answer, evidence = _rate(rows, objectives) if best["sustained"] else _no_rate(best, objectives)
    decision = Decision(
        question=question,
        subject=subject,
        brief=_capacity_brief(best, objectives),
        answer=answer,
        evidence=evidence,
        weaknesses=[*fit_weaknesses(best), *_search_doubts(rows)],
        rests_on=[],
    )
    return with_its_basis(replays, best, decision)


def has_own_rate(probes: Source) -> bool:
    """Synthetic arrivals have a rate even where the user stated none."""
    workload = probes.stamp["spec"]["workload"]
    return bool("synthetic" not in workload or workload.get("daily") or workload.get("rate_per_s"))


def _carries(row: Cited, peak: Cited | None) -> bool:
    """The traffic at its own rate. Real loads count over the prediction."""
    rate = row["trace_rate_per_s"]
    if peak and peak.has("confirmed_per_s"):
        return bool(rate <= peak["confirmed_per_s"])
    if peak and (missed := missed_column(peak)) and peak[missed] <= rate:
        return False
    if peak and peak.has("at_least_per_s") and rate <= peak["at_least_per_s"]:
        return True
    is_predicted = row["gate_passed"] and not row.has("skipped")
    return not is_predicted or bool(row["sustained"] and rate <= row["rate_per_s"])


def _against_todays_rate(decision: Decision, rows: list[Cited], peak: Cited | None) -> Decision:
    best, brief = rows[0], decision.brief
    if _carries(best, peak):
        return decision
    lead = f"The traffic's own rate, {best.number('trace_rate_per_s')}, is above"
    enough = [row for row in rows if row["sustained"] and row["rate_per_s"] >= row["trace_rate_per_s"]]
    if enough and not peak:
        lead += f" what the most efficient configuration carries: it takes {configuration_of(enough[0])}."
        brief = brief._replace(
            verdict="Today's traffic needs a larger configuration", paste=_flags(enough[0])
        )
    else:
        lead += " the highest that meets the SLOs."
        verdict = (
            "Today's traffic is already too much: add replicas"
            if best["sustained"] or peak
            else brief.verdict
        )
        brief = brief._replace(verdict=verdict, rank=Rank.URGENT)
    brief = brief._replace(sentence=f"{lead} {brief.sentence}")
    return replace(decision, brief=brief, answer=f"**{lead}** {decision.answer}")


def capacity_decision(replays: Replays, rows: list[Cited], probes: Source) -> Decision:
    """`rows` has the search's configurations, the best first."""
    decision = _estimate(replays, rows, probes)
    if peak := real_loads_of(replays.ledger, rows[0]["search"]):
        decision = with_real_loads(decision, peak)
    if has_own_rate(probes):
        decision = _against_todays_rate(decision, rows, peak)
    objectives = probes.stamp["spec"]["configurations"]["objectives"]
    brief = decision.brief._replace(objectives=objectives, figure=f"capacity-{rows[0]['search']}")
    return replace(decision, brief=brief)
