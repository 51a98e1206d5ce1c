"""How often the answers of a chat log loop. Nothing is generated."""

from collections.abc import Sequence

import pandas as pd

from inferlab.formats.prompts import Prompt, PromptFile
from inferlab.intervals import clustered_share, wilson
from inferlab.records.tables import Row, as_frame
from inferlab.studies.sampling.lengths import logged_length
from inferlab.studies.sampling.tables import ALL, LOGGED, NOT_KNOWN
from inferlab.studies.sampling.verdicts import IN_CALLS, looping_part, verdict_of

KEPT_CHARACTERS = 160


def logged_answers(prompts: Sequence[Prompt]) -> pd.DataFrame:
    rows = []
    for prompt in prompts:
        labels = {"prompt_id": prompt.id, "language": prompt.language, "category": prompt.category}
        for choice, answer in enumerate(prompt.chat.answers):
            verdict = verdict_of(answer)
            start = verdict.loop_start_character
            loop_text = (
                None if start is None else looping_part(answer, verdict)[start : start + KEPT_CHARACTERS]
            )
            rows.append(labels | verdict._asdict() | {"choice": choice, "loop_text": loop_text})
    return as_frame(rows, LOGGED)


def log_rates(logged: pd.DataFrame) -> list[Row]:
    groups = [(ALL, ALL, logged)] if len(logged) else []
    for column in ("language", "category"):
        if logged[column].nunique() > 1:
            groups += [(column, str(name), group) for name, group in logged.groupby(column)]
    rows = []
    for by, name, group in groups:
        loops = group["loops"].dropna().astype(bool)
        counts = {
            "answers": len(group),
            "not_known": len(group) - len(loops),
            "judged": len(loops),
            "looping": loops.sum(),
            **{column: (group["not_known_because"] == why).sum() for why, column in NOT_KNOWN.items()},
            "looping_in_reasoning": (group["loop_in"] == "reasoning").sum(),
            "looping_in_tool_calls": (group["loop_in"] == IN_CALLS).sum(),
        }
        # The choices of one request are not independent.
        share = clustered_share(loops, group["prompt_id"][loops.index]) if group["choice"].any() else None
        rows.append(
            {"by": by, "group": name}
            | counts
            | (share or wilson(loops.sum(), len(loops))).percent().columns("loop", "_pct")
        )
    return rows


def file_facts(file: PromptFile) -> Row:
    options = [prompt.chat.options() for prompt in file.prompts]
    return {
        "chats": len(file.prompts),
        "unanswered": sum(not prompt.chat.answers for prompt in file.logged),
        "other_rows": file.other_rows,
        "with_forced_calls": sum(each.get("tool_choice", "auto") not in ("auto", "none") for each in options),
        "with_response_format": sum("response_format" in each for each in options),
        "logged_tokens": logged_length([prompt.chat for prompt in file.prompts]),
        "with_tools": sum(prompt.chat.uses_tools for prompt in file.prompts),
        "skipped": len(file.skipped),
        "first_skipped": next(iter(file.skipped), None),
    }
