"""What the checks found, in words."""

from collections.abc import Sequence

from inferlab.report.decision import Grave, Weakness
from inferlab.report.ledger import Cited
from inferlab.report.text import escaped, listed
from inferlab.studies.sampling.checks import Outcome
from inferlab.studies.sampling.expectations import FINISHED, RIGHT, SAME_LANGUAGE, VALID_CALLS, VALID_JSON

NAMES = {
    VALID_JSON: "valid JSON",
    VALID_CALLS: "valid tool calls",
    SAME_LANGUAGE: "the answer's language",
    FINISHED: "ending within the token limit",
    RIGHT: "right answers",
}
FEW_PROMPTS, SELDOM_PASSED_PCT = 5, 25


def check_name(row: Cited) -> str:
    return f"{NAMES[row['check']]} on {escaped(row['pool'])}"


def harm_in_words(row: Cited) -> str:
    return (
        f"{check_name(row)}: {row.number('passed_pct')} of {row.number('pairs')} answers pass, against "
        f"{row.number('first_passed_pct')} before"
    )


def worst(rows: Sequence[Cited], outcome: Outcome) -> Cited | None:
    own = [row for row in rows if row["outcome"] == outcome]
    return max(own, key=lambda row: row["harm_pct"], default=None)


def checked_for(rows: Sequence[Cited]) -> str:
    return listed(words for check, words in NAMES.items() if any(row["check"] == check for row in rows))


def evidence_of(rows: Sequence[Cited]) -> list[str]:
    nearest = max(rows, key=lambda row: row["harm_high_pct"])
    return [
        f"It was checked for {checked_for(rows)}. The nearest to the margin is {harm_in_words(nearest)}, so at most "
        f"{nearest.number('harm_high_pct')} more fail."
    ]


def weaknesses_of(rows: Sequence[Cited]) -> list[Weakness]:
    weaknesses: list[Weakness] = []
    if blind := [row for row in rows if row["first_passed_pct"] < SELDOM_PASSED_PCT]:
        weaknesses.append(
            Grave(
                f"Today's setting already fails most checks of {checked_for(blind)}, so harm there may not show",
                f": {listed(map(check_name, blind))}.",
            )
        )
    if narrow := list(dict.fromkeys(escaped(row["pool"]) for row in rows if row["prompts"] < FEW_PROMPTS)):
        weaknesses.append(f"These checks rest on very few different prompts: {listed(narrow)}.")
    checked = {row["check"] for row in rows}
    if unchecked := [words for check, words in NAMES.items() if check not in checked]:
        weaknesses.append(
            f"None of your prompts calls for these, so they were not checked: {listed(unchecked)}."
        )
    return [*weaknesses, "Style and helpfulness were not judged."]
