"""Which load a server sustains and whether batching changes its answers, each with all that weakens it."""

from collections.abc import Iterator

from inferlab.report.decision import Decision, files_of, subject_of
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import stated_objectives

BUSY_CLIENT_PCT = 70
# Where no stream shows whether a server batches, this much more throughput than at concurrency 1 does.
BATCHING_GAIN = 1.3
NOT_KNOWN = "**Not known.**"


def _worst(rows: list[Cited], column: str) -> Cited | None:
    return max(
        (row for row in rows if row.has(column) and row[column]), key=lambda row: row[column], default=None
    )


def health_weaknesses(rows: list[Cited]) -> Iterator[str]:
    if hit := _worst(rows, "cache_hits"):
        yield (
            f"The server reported prefix-cache hits ({hit.number('cache_hits')} requests at {hit.name('load')}), "
            "which flatter its speed."
        )
    if (busy := _worst(rows, "client_cpu_pct")) and busy["client_cpu_pct"] > BUSY_CLIENT_PCT:
        yield (
            f"The client used {busy.number('client_cpu_pct')} of a core at {busy.name('load')}, "
            "and may have been the limit."
        )
    if failing := _worst(rows, "failed"):
        yield f"Requests failed: {failing.number('failed')} of {failing.number('requests')} at {failing.name('load')}."
    for row in rows:
        level = row.values.get("concurrency") or (row["kind"] == "level" and row["offered"])
        if level and row["most_in_flight"] < level:
            yield (
                f"**The level {row.name('load')} was never reached:** with {row.number('requests')} requests, at "
                f"most {row.number('most_in_flight')} were in flight."
            )


def length_weaknesses(rows: list[Cited]) -> Iterator[str]:
    if cut := _worst(rows, "truncated"):
        yield (
            f"**The server truncated {cut.number('truncated')} prompts** at {cut.name('load')}: it counted "
            f"{cut.number('mean_prompt_tokens')} of {cut.number('asked_prompt_tokens')} tokens on average, so the "
            "times are of shorter prompts. Raise its context length."
        )
    if short := _worst(rows, "short"):
        yield (
            f"**{short.number('short')} answers were short** at {short.name('load')}, with "
            f"{short.number('mean_output_tokens')} of {short.number('asked_output_tokens')} tokens on average, so "
            "the load was lighter than asked."
        )
    if held := _worst(rows, "held_back"):
        yield (
            f"**{held.number('held_back')} answers came at once** at {held.name('load')}, as from a buffering proxy, "
            "a server that does not stream or a busy client. Their TTFT and TPOT are unknown, and meet no objective."
        )
    if trace := _worst(rows, "left_out"):
        yield f"{trace.number('left_out')} rows of the trace have no prompt or no answer, and were left out."


def _was_batched(levels: list[Cited], windows: Source) -> bool:
    if "batches" in windows.frame and windows.frame["batches"].notna().any():
        return bool(windows.frame["batches"].any())
    return any(row["decisions_per_s"] > BATCHING_GAIN * levels[0]["decisions_per_s"] for row in levels[1:])


def _sameness(levels: list[Cited], control: Cited, windows: Source) -> tuple[str, str]:
    """The answer and its evidence."""
    compared = [row for row in levels[1:] if row["n_compared"] and row["most_in_flight"] > 1]
    if not compared:
        return NOT_KNOWN, "No answers could be compared across concurrency."
    worst = max(compared, key=lambda row: row["n_differs"])
    if worst["n_differs"]:
        return (
            f"**Answers differ:** {worst.number('n_differs')} of {worst.number('n_compared')} at "
            f"{worst.number('most_in_flight')} at a time.",
            f"In the control, with no batching, {control.number('n_differs')} differ.",
        )
    if not _was_batched(levels, windows):
        return (
            "**Not known: nothing was batched**, as far as could be seen.",
            "The server answered concurrent requests one after another, as Ollama does by default.",
        )
    drift = max(compared, key=lambda row: row["largest_drift_nats"]).number("largest_drift_nats")
    fewest = min(compared, key=lambda row: row["n_compared"])
    return (
        "**It changed none.**",
        f"Measured on {fewest.number('n_compared')} items, whose logprobs drifted by {drift} at most.",
    )


def sameness_decision(levels: Source, control: Source, windows: Source, on_server: str) -> Decision:
    answer, evidence = _sameness(levels.rows(), control.row(), windows)
    first, weaknesses = levels.rows()[0], list(health_weaknesses([*levels, *control]))
    if not windows.frame["cache_defeated"].all():
        weaknesses.append(
            "The server's prefix cache was not switched off, so the readout's later levels may gain from it."
        )
    if first["with_floored_letters"]:
        weaknesses.append(
            f"{first.number('with_floored_letters')} items had a letter that got the floor logprob."
        )
    if first["unanswered"]:
        weaknesses.append(
            f"**{first.number('unanswered')} items were unanswered:** their first token was next to never a letter. "
            "For a thinking model, switch thinking off in the server's `extra_body`."
        )
    return Decision(
        question=f"Does batching change answers{on_server}?",
        subject=subject_of(windows.stamp, files_of(windows.stamp, "the items")),
        answer=answer,
        evidence=[evidence],
        weaknesses=weaknesses,
        rests_on=[levels.name],
    )


def _sustained_answer(row: Cited, loads: Source) -> str:
    lower = [
        each for each in loads.rows(kind=row["kind"], sustained=False) if each["offered"] < row["offered"]
    ]
    goodput = f"with a goodput of {row.number('goodput_per_s')}"
    if not lower:
        return f"**Up to {row.name('load')}** of those tried, {goodput}."
    failed = ", ".join(f"{each.name('load')} ({each.number('attainment_pct')} met them)" for each in lower)
    return (
        f"**{row.name('load')} met them, but a lighter load failed:** {failed}. So no range of loads is shown to "
        "be safe; a cold start or a stall can cause this, so measure again."
    )


def load_decisions(loads: Source, on_server: str) -> list[Decision]:
    objectives, every = loads.stamp["spec"]["objectives"], loads.rows()

    def decision(answer: str, evidence: str, *doubts: str) -> Decision:
        return Decision(
            question=f"Which concurrency or rate meets the objectives{on_server}?",
            subject=subject_of(loads.stamp, "streamed requests of made-up words"),
            answer=answer,
            evidence=[evidence],
            weaknesses=[*length_weaknesses(every), *doubts, *health_weaknesses(every)],
            rests_on=[loads.name],
        )

    def met(row: Cited) -> str:
        share, stated = row.estimate("attainment", "_pct"), stated_objectives(objectives)
        return f"{share} of {row.number('requests')} requests met {stated}"

    if not all(row.has("attainment_pct") for row in every):
        why = "The server does not count its tokens, so there is no TPOT. Set `objectives.tpot_s` to null."
        return [decision(NOT_KNOWN, why)]
    rows = [row for row in every if row["highest_sustained"] or (row["kind"] == "trace" and row["sustained"])]
    if not rows and every:
        best = max(every, key=lambda row: row["attainment_pct"])
        is_hidden = (objectives["ttft_s"] or objectives["tpot_s"]) and all(row["held_back"] for row in every)
        answer = NOT_KNOWN if is_hidden else "**None of the loads tried.**"
        return [decision(answer, f"At best, under {best.name('load')}, {met(best)}.")]
    decisions = []
    for row in rows:
        doubts = []
        if row["attainment_low_pct"] < objectives["attainment_pct"]:
            doubts.append(
                "With this few requests, the share that meets the objectives may be below its target."
            )
        decisions.append(decision(_sustained_answer(row, loads), f"Measured: {met(row)}.", *doubts))
    return decisions
