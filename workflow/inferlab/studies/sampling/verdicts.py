"""Whether an answer loops anywhere: in its text, its reasoning or its calls of tools."""

from inferlab.formats.chats import Answer
from inferlab.formats.tool_calls import calls_from_json
from inferlab.records.tables import Row
from inferlab.studies.sampling.loops import Verdict, judge

IN_CALLS = "tool_calls"


def answer_in(row: Row) -> Answer:
    """Of a row of generated answers."""
    reasoning = row["reasoning"] if isinstance(row.get("reasoning"), str) else ""
    calls = calls_from_json(row.get("tool_calls"))
    return Answer(row["text"], reasoning, row["finish_reason"], row["n_tokens"], calls)


def _calls_in_words(answer: Answer) -> str:
    written = "\n".join(f"{call.name} {call.arguments}" for call in answer.calls)
    # Some servers close the JSON of a call that was cut, which would hide that its loop ran into the limit.
    return written.rstrip('"]} ') if answer.finish_reason == "length" else written


def looping_part(answer: Answer, verdict: Verdict) -> str:
    """In which the verdict counts its characters."""
    if verdict.loop_in == IN_CALLS:
        return _calls_in_words(answer)
    return answer.reasoning if verdict.loop_in == "reasoning" else answer.text


def verdict_of(answer: Answer) -> Verdict:
    if answer.missing_because:
        return Verdict(None, answer.missing_because)
    if not answer.calls:
        return judge(answer)
    before = f"{answer.text}\n" if answer.text else ""
    # A call that was logged with no finish reason is whole if its JSON is.
    is_whole = answer.calls[-1].parsed_arguments() is not None
    reason = answer.finish_reason or ("tool_calls" if is_whole else "length")
    verdict = judge(Answer(before + _calls_in_words(answer), answer.reasoning, reason, answer.tokens))
    if verdict.loop_in == "text" and (start := (verdict.loop_start_character or 0) - len(before)) >= 0:
        return verdict._replace(loop_in=IN_CALLS, loop_start_character=start)
    return verdict
