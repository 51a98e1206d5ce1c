"""How often the answers of a chat log loop. Nothing is generated."""

from collections.abc import Sequence

import pandas as pd

from inferlab.formats.prompts import Prompt, PromptFile
from inferlab.intervals import wilson
from inferlab.records.tables import Row, as_frame
from inferlab.studies.sampling.loops import judge
from inferlab.studies.sampling.tables import ALL, LOGGED

KEPT_CHARACTERS = 160


def logged_answers(prompts: Sequence[Prompt]) -> pd.DataFrame:
    rows = []
    for prompt in prompts:
        if answer := prompt.chat.answer:
            verdict = judge(answer)
            looping = answer.reasoning if verdict.loop_in == "reasoning" else answer.text
            start = verdict.loop_start_character
            rows.append(
                {"prompt_id": prompt.id, "language": prompt.language, "category": prompt.category}
                | verdict._asdict()
                | {"loop_text": None if start is None else looping[start : start + KEPT_CHARACTERS]}
            )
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
        }
        rows.append(
            {"by": by, "group": name}
            | counts
            | wilson(loops.sum(), len(loops)).percent().columns("loop", "_pct")
        )
    return rows


def file_facts(file: PromptFile) -> Row:
    return {
        "chats": len(file.prompts),
        "with_tools": sum(prompt.chat.uses_tools for prompt in file.prompts),
        "skipped": len(file.skipped),
        "first_skipped": next(iter(file.skipped), None),
    }
