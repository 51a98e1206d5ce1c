"""What an answer to a prompt must be, and whether it is, by checks that need no judge."""

import json
import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

from inferlab.formats.answers import parse_json
from inferlab.formats.chats import Answer
from inferlab.formats.prompts import Prompt
from inferlab.formats.tool_calls import ToolCall, offered_tools
from inferlab.formats.written_calls import MARKERS
from inferlab.studies.sampling.tables import JSON

VALID_JSON, VALID_CALLS, SAME_LANGUAGE, FINISHED, RIGHT = CHECKS = (
    "json_valid",
    "tool_calls_valid",
    "language_kept",
    "finished",
    "right",
)
LEAST_PROSE_BYTES, MOST_PROSE = 40, 4000
FOREIGN_SHARE = 0.02
_THOUGHT = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)
_NO_PROSE = re.compile(r"```.*?(```|\Z)|`[^`\n]*`|https?://\S+", re.DOTALL)
_EAST_ASIAN = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "IDEOGRAPHIC": "CJK", "FULLWIDTH": "LATIN"}


class Expected(NamedTuple):
    """It is stored with each answer, which can then be scored without the file of prompts."""

    is_json: bool = False
    schemas: dict[str, Any] | None = None
    """Of the tools that it may call, by name."""
    needs_call: bool = False
    prose: str = ""
    """A text in the language that it should have."""
    result: str = ""
    result_pattern: str = ""
    """Its last match in the answer must be the result."""

    def to_json(self) -> str:
        return json.dumps(
            {name: value for name, value in self._asdict().items() if value}, ensure_ascii=False
        )

    @classmethod
    def from_json(cls, text: str) -> "Expected":
        return cls(**json.loads(text))


def final_text(answer: Answer) -> str:
    """Without reasoning that the server left in it."""
    return _THOUGHT.sub("", answer.text).strip()


def _prose(text: str) -> str:
    """Its words, or nothing where they are too few to have a language."""
    words = " ".join(re.findall(r"[^\s\d]+", _NO_PROSE.sub(" ", text[:MOST_PROSE])))
    return words if len("".join(filter(str.isalpha, words)).encode()) >= LEAST_PROSE_BYTES else ""


def expected_of(prompt: Prompt, ended: Answer | None) -> Expected:
    """`ended` is an answer that the log has and that was not cut."""
    options, logged = prompt.chat.options(), prompt.chat.answers
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in offered_tools(options)}
    is_forced = options.get("tool_choice", "auto") not in ("auto", "none")
    needs_call = bool(schemas) and (is_forced or any(answer.calls for answer in logged))
    said = final_text(ended) if ended else ""
    is_json = not needs_call and (
        prompt.category == JSON or "response_format" in options or parse_json(said) is not None
    )
    prose = "" if is_json or needs_call else _prose(said if ended else prompt.text)
    return Expected(is_json, schemas or None, needs_call, prose[:400])


def _is_valid(call: ToolCall, schemas: dict[str, Any]) -> bool:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if call.name not in schemas or (arguments := call.parsed_arguments()) is None:
        return False
    schema = schemas[call.name]
    try:
        kind = validators.validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
        return bool(
            kind(schema, registry=Registry()).is_valid(arguments)
        )  # an empty registry fetches nothing
    except (SchemaError, Unresolvable, RecursionError):  # the fault is the schema's, and not the model's
        return True


def _calls_are_valid(answer: Answer, expected: Expected) -> bool:
    """A call that the server could not parse stays in the text."""
    if any(marker in final_text(answer) for marker in MARKERS) or (expected.needs_call and not answer.calls):
        return False
    return all(_is_valid(call, expected.schemas or {}) for call in answer.calls)


def _scripts(text: str) -> Counter[str]:
    names = (re.split("[ -]", unicodedata.name(each, ""))[0] for each in text if each.isalpha())
    return Counter(_EAST_ASIAN.get(name, name) for name in names)


def _keeps_language(text: str, model_text: str) -> bool | None:
    """A harsh penalty also mixes in words of another script, while most of the answer keeps its language."""
    import py3langid

    if not (prose := _prose(text)):
        return None
    scripts, allowed = _scripts(prose), {"LATIN", *_scripts(model_text)}
    foreign = sum(count for name, count in scripts.items() if name not in allowed)
    is_same = py3langid.classify(prose)[0] == py3langid.classify(model_text)[0]
    return bool(is_same and foreign <= FOREIGN_SHARE * scripts.total())


def _is_right(text: str, expected: Expected) -> bool:
    found = re.findall(expected.result_pattern, re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))
    return bool(found) and found[-1] == expected.result


def passes(answer: Answer, expected: Expected) -> dict[str, bool | None]:
    """By check. None where it does not apply."""
    text = final_text(answer)
    return {
        VALID_JSON: parse_json(text) is not None if expected.is_json else None,
        VALID_CALLS: _calls_are_valid(answer, expected) if expected.schemas else None,
        SAME_LANGUAGE: _keeps_language(text, expected.prose) if expected.prose else None,
        FINISHED: answer.finish_reason != "length",
        RIGHT: _is_right(text, expected) if expected.result else None,
    }
