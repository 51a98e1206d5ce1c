"""How often the answers of a log loop, with those that could not be judged."""

from inferlab.formats.prompts import NO_CATEGORY, NO_LANGUAGE
from inferlab.report.decision import Brief, Decision, Grave, Origin, Subject, Weakness, files_of
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import listed
from inferlab.studies.sampling.tables import ALL

UNSTATED = (NO_LANGUAGE, NO_CATEGORY)
WHY_NOT_JUDGED = {
    "empty": "empty",
    "too_short": "cut off too early to tell",
    "failed": "from a request that failed",
    "not_text": "not text",
    "unreadable": "in a format that inferlab does not know",
}


def _left_out(overall: Cited, file: Cited) -> list[Weakness]:
    weaknesses: list[Weakness] = []
    if overall["not_known"]:
        causes = listed(
            f"{overall.number(column)} {why}" for column, why in WHY_NOT_JUDGED.items() if overall[column]
        )
        weaknesses.append(
            Grave(
                f"{overall.number('not_known')} of the log's {overall.number('answers')} answers could not be judged",
                f", and are not in the rate: {causes}.",
            )
        )
    if file["unanswered"]:
        weaknesses.append(f"{file.number('unanswered')} chats have no logged answer.")
    if file["other_rows"]:
        weaknesses.append(f"{file.number('other_rows')} spans hold no chat.")
    return weaknesses


def log_decision(rates: Source, file: Cited) -> Decision:
    overall = rates.row(by=ALL)
    sentence = "No logged answer can be judged for loops."
    if overall.has("loop_pct"):
        sentence = f"Of {overall.number('judged')} logged answers, {overall.estimate('loop', '_pct')} loop."
    answer = f"**{sentence}**"
    for by in ("language", "category"):
        if groups := [row for row in rates.rows(by=by) if row["looping"] and row["group"] not in UNSTATED]:
            worst = max(groups, key=lambda row: row["loop_low_pct"])
            group = (
                f"of {worst.place()}, whose name is withheld"
                if worst.withholds("group")
                else worst.name("group")
            )
            answer += f" In the {by} {group}, {worst.estimate('loop', '_pct')} do."
    weaknesses = ["Where the log gives no finish reason, a loop is told from a refrain by its text alone."]
    evidence = [
        f"It is read off all {overall.number('answers')} answers in the log, and nothing was generated."
    ]
    for column, place in (("looping_in_reasoning", "the reasoning"), ("looping_in_tool_calls", "tool calls")):
        if overall[column]:
            evidence.append(
                f"Of the {overall.number('looping')} loops, {overall.number(column)} are in {place}."
            )
    return Decision(
        question="How often do the logged answers loop?",
        subject=Subject("the logged model", "", files_of(rates.stamp, "the log")),
        brief=Brief(sentence, Origin.MEASURED, verdict=sentence.removesuffix(".")),
        answer=answer,
        evidence=evidence,
        weaknesses=[*_left_out(overall, file), *weaknesses],
        rests_on=[rates.name],
    )
