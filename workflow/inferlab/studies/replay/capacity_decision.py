"""What rate a search finds."""

import json
from typing import Any

from inferlab.report.basis import attainment, fit_weaknesses
from inferlab.report.decision import Brief, Decision, Grave, Origin, Weakness
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import code, stated_objectives
from inferlab.scenario.deployment import Deployment
from inferlab.serving.engines import ENGINES
from inferlab.serving.versions import version_of
from inferlab.studies.replay.confirmed_peak import with_real_loads
from inferlab.studies.replay.decisions import (
    Replays,
    configuration_of,
    not_known,
    subject_of_replay,
    with_its_basis,
)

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


def _no_rate(best: Cited, stated: str) -> tuple[str, list[str]]:
    """The answer and its evidence."""
    answer = f"**None** meets {stated}, even at a very low rate."
    if best["rejected_pct"] > 0:
        answer += (
            f" At any rate, {best.number('rejected_pct')} of the requests are rejected: they have no tokens, or "
            "exceed `max_model_len` or the KV cache. Raise those, or set `cap_tokens`."
        )
    elif best["p90_queued_s"] > best["p90_ttft_s"] / 2:
        answer += (
            " The requests arrive in bursts that stay bursts at any rate, and queue behind each other. If the "
            "trace's clock is coarse, give it finer arrival times. Otherwise use more replicas, or a cell with "
            "`concurrency`."
        )
    else:
        answer += " Loosen the objectives, or try more ranks or a faster device."
    evidence = (
        f"An estimate. At best, with {configuration_of(best)}, {best.number('attainment_pct')} are within the limits. "
        f"Nine in ten have a TTFT within {best.number('p90_ttft_s')} and a TPOT within {best.number('p90_tpot_s')}."
    )
    return answer, [evidence]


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
        answer += " That gets the most from each device; "
        answer += f"with {configuration_of(fastest)}, it carries {fastest.number('rate_per_s')}."
    evidence = (
        f"An estimate, confirmed by a replay of {best.number('requests')} requests at that rate on the timings "
        f"{best.name('timings')}. A cell takes that rate as `rate_per_s`. With a tenth more traffic, "
        f"{best.number('tenth_above_attainment_pct')} are within the limits. Above {best.number('saturation_per_s')} "
        "the queue grows without end."
    )
    return answer, [evidence]


def _search_doubts(rows: list[Cited]) -> list[Weakness]:
    best = rows[0]
    doubts: list[Weakness] = []
    if best["sustained"] and best["rate_per_s"] > NEAR_SATURATION * best["saturation_per_s"]:
        doubts.append(Grave("Leave headroom", ": the rate is bounded by throughput, not by the objectives."))
    if best["sustained"] and best["tenth_above_attainment_pct"] >= best["attainment_pct"] - 1:
        doubts.append(
            "A tenth more still looks good only because the traffic ends before its queue has grown."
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


def _capacity_brief(best: Cited, stated: str) -> Brief:
    if not best["sustained"]:
        return Brief(
            f"No request rate meets {stated}: at best, {best.number('attainment_pct')} are within it.",
            Origin.ESTIMATED,
        )
    rate = best.estimate("rate", "_per_s")
    which = f" (the search {best.name('search')})" if best.source.frame["search"].nunique() > 1 else ""
    ledger, headroom = best.source.ledger, f"replay/what_if/{best['search']}/headroom"
    if ledger.has(headroom) and ledger.source(headroom, "replicas").frame["peak_at_s"].notna().any():
        rate += ", as the mean of traffic with today's peaks,"
    fleet = f"A fleet of {best.number('replicas')} replicas" if best["replicas"] > 1 else "It"
    return Brief(
        f"{fleet} carries up to {rate} within {stated}{which}.", Origin.ESTIMATED, paste=_flags(best)
    )


def _estimate(replays: Replays, rows: list[Cited], probes: Source) -> Decision:
    best = rows[0]
    question = f"What request rate can {best.name('search')} carry?"
    subject = subject_of_replay(replays, best, probes.name)
    if best.has("skipped"):
        why = f"The search was skipped: {best.quote('skipped')}."
        return not_known(best, question, subject, f"The capacity of {best.name('search')}", why)
    stated = stated_objectives(objectives := probes.stamp["spec"]["configurations"]["objectives"])
    answer, evidence = _rate(rows, objectives) if best["sustained"] else _no_rate(best, stated)
    decision = Decision(
        question=question,
        subject=subject,
        brief=_capacity_brief(best, stated),
        answer=answer,
        evidence=evidence,
        weaknesses=[*fit_weaknesses(best), *_search_doubts(rows)],
        rests_on=[],
    )
    return with_its_basis(replays, best, decision)


def capacity_decision(replays: Replays, rows: list[Cited], probes: Source) -> Decision:
    """`rows` has the search's configurations, the best first."""
    return with_real_loads(_estimate(replays, rows, probes), rows, probes)
