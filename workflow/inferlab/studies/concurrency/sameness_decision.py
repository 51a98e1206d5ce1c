"""Whether batching changes a server's answers."""

from inferlab.report.decision import (
    Brief,
    Decision,
    Grave,
    Origin,
    files_of,
    subject_of,
)
from inferlab.report.ledger import Cited, Source
from inferlab.studies.concurrency.verdict import Verdict
from inferlab.studies.concurrency.weaknesses import health_weaknesses

NOT_COMPARED = "The effect of batching is not known"
# Where no stream shows whether a server batches, this much more throughput than at concurrency 1 does.
BATCHING_GAIN = 1.3


def _was_batched(levels: list[Cited], windows: Source) -> bool:
    if "batches" in windows.frame and windows.frame["batches"].notna().any():
        return bool(windows.frame["batches"].any())
    return any(row["decisions_per_s"] > BATCHING_GAIN * levels[0]["decisions_per_s"] for row in levels[1:])


def _sameness(levels: list[Cited], control: Cited, windows: Source, on_server: str) -> Verdict:
    not_known = f"It is not known whether batching changes answers{on_server}"
    compared = [row for row in levels[1:] if row["n_compared"] and row["most_in_flight"] > 1]
    if not compared:
        return Verdict(NOT_COMPARED, f"{not_known}.", "No answers could be compared across concurrency.")
    worst = max(compared, key=lambda row: row["n_differs"])
    if worst["n_differs"]:
        return Verdict(
            "Batching changes answers",
            f"Answers differ under batching{on_server}: {worst.number('n_differs')} of {worst.number('n_compared')} "
            f"at {worst.number('most_in_flight')} at a time.",
            f"In the control, with no batching, {control.number('n_differs')} differ.",
        )
    if not _was_batched(levels, windows):
        return Verdict(
            NOT_COMPARED,
            f"{not_known}: nothing was batched, as far as could be seen.",
            "The server answered concurrent requests one after another, as Ollama does by default.",
        )
    drift = max(compared, key=lambda row: row["largest_drift_nats"]).number("largest_drift_nats")
    fewest = min(compared, key=lambda row: row["n_compared"])
    return Verdict(
        "Batching changed no answer",
        f"Batching changed none of {fewest.number('n_compared')} multiple-choice answers{on_server}.",
        f"Their log-probabilities drifted by {drift} at most.",
    )


def sameness_decision(levels: Source, control: Source, windows: Source, on_server: str) -> Decision:
    headline, answer, evidence = _sameness(levels.rows(), control.row(), windows, on_server)
    first, weaknesses = levels.rows()[0], list(health_weaknesses([*levels, *control]))
    if not windows.frame["cache_defeated"].all():
        weaknesses.append(
            "The server's prefix cache was not switched off, so the later levels of the multiple-choice test "
            "may gain from it."
        )
    if first["with_floored_letters"]:
        weaknesses.append(
            f"{first.number('with_floored_letters')} items had an option whose letter was not among the "
            "likeliest tokens."
        )
    if first["unanswered"]:
        weaknesses.append(
            Grave(
                f"{first.number('unanswered')} items were unanswered",
                ": their first token was almost never a letter. "
                "For a thinking model, switch thinking off in the server's `extra_body`.",
            )
        )
    return Decision(
        question=f"Does batching change answers{on_server}?",
        subject=subject_of(windows.stamp, files_of(windows.stamp, "the items")),
        brief=Brief(answer, Origin.MEASURED, verdict=headline),
        answer=f"**{answer}**",
        evidence=[evidence],
        weaknesses=weaknesses,
        rests_on=[levels.name],
    )
