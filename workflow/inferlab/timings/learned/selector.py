"""A label selector. It is parsed and written anew, so that a user's text stays text in PromQL."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

Selector: TypeAlias = str | Mapping[str, str]
_LABEL = "[A-Za-z_][A-Za-z0-9_]*"
_MATCHER = re.compile(rf'\s*({_LABEL})\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*")\s*(?:,\s*|\Z)')
_EXAMPLE = """selector must look like {namespace: prod}, or like 'namespace="prod", pod=~"chat-.*"'"""


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    def matches(self, labels: Mapping[str, str]) -> bool:
        own = labels.get(self.label, "")
        is_alike = bool(re.fullmatch(self.value, own)) if "~" in self.operator else own == self.value
        return is_alike != self.operator.startswith("!")


def _parsed(text: str) -> list[Matcher]:
    text = text.strip().removeprefix("{").removesuffix("}").strip()
    if _MATCHER.sub("", text):
        raise ValueError(_EXAMPLE)
    try:
        matchers = [Matcher(label, sign, json.loads(value)) for label, sign, value in _MATCHER.findall(text)]
        for each in matchers:
            each.matches({})
    except (json.JSONDecodeError, re.error) as error:
        raise ValueError(f"selector has a value that cannot be read: {error}") from error
    return matchers


def matchers_of(selector: Selector | None) -> list[Matcher]:
    if isinstance(selector, str):
        matchers = _parsed(selector)
    else:
        matchers = [Matcher(label, "=", value) for label, value in (selector or {}).items()]
    if any(not re.fullmatch(_LABEL, each.label) or each.label == "__name__" for each in matchers):
        raise ValueError(_EXAMPLE)
    return matchers


def promql(metric: str, matchers: Iterable[Matcher]) -> str:
    # JSON's escapes are also PromQL's, but for surrogate pairs.
    inner = ",".join(label + sign + json.dumps(value, ensure_ascii=False) for label, sign, value in matchers)
    return f"{metric}{{{inner}}}" if inner else metric
