"""config/README.md."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_type_hints

import yaml
from pydantic import BaseModel

from inferlab.pipeline.config import Config
from inferlab.scenario.deployment import MAPPINGS, SWEEPABLE, Deployment, Deployments
from inferlab.workflow_root import WORKFLOW_ROOT
from reference.fields import blocks_in, default, description, in_words, one_line
from reference.outline import PARTS, SHARED, Section

INTRODUCTION = """# Settings

A study folder's `config/config.yaml` is always read. A file given with `--configfile` is merged into it: mappings
merge, lists replace, and `NAME: null` removes a named entry. Relative paths start at the working directory, a model is
a Hugging Face Hub id or a folder, and an unknown key is an error. Editors can check a file against
`config.schema.json` or `case.schema.json`, which also hold each number's range.

A default is what you get when no file states the key. Where the shipped `config.yaml` states another value, that is
shown too. Where the column is empty, the description says what happens without the key.

This page is written by `docs/build_reference.py`.
"""


def _link(title: str, text: str | None = None) -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{text or title}](#{anchor})"


TITLES = {section.model: section.title for sections in PARTS.values() for section in sections}
LINKS = {
    model: _link(title, title.rpartition(" ")[2] if title.startswith("`timings") else "block")
    for model, title in TITLES.items()
}


def _shipped_values(
    model: type[BaseModel], stated: dict[str, Any], path: str = ""
) -> Iterator[tuple[tuple[type, str], Any]]:
    for name, value in stated.items():
        kind = model.model_fields[name].annotation
        if kind in TITLES and TITLES[kind] == f"`{path}{name}`":  # a section that is about this place alone
            yield from _shipped_values(kind, value, f"{path}{name}.")
        elif not any(blocks_in(kind)) or (kind in TITLES and kind(**value) != kind()):
            yield (model, name), value


SHIPPED = dict(_shipped_values(Config, yaml.safe_load((WORKFLOW_ROOT / "config/config.yaml").read_text())))


def _code(value: object) -> str:
    if isinstance(value, str):
        return f"`{value}`"
    return f"`{json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)}`"


def _default(model: type[BaseModel], name: str) -> str:
    if (field := model.model_fields[name]).is_required():
        return "required"
    shown = "" if (value := default(field)) is None else _code(value)
    if (shipped := SHIPPED.get((model, name), value)) != value:
        shown += f" (config.yaml: {_code(shipped)})"
    return shown.strip()


def _sweeps(model: type[Deployments]) -> str:
    fixed = ", ".join(f"`{name}`" for name in Deployment.model_fields if name not in SWEEPABLE)
    blocks = ", ".join(f"`{name}`" for name in MAPPINGS)
    usual = ", ".join(f"`{name}: {values}`" for name, values in model.usual_sweeps.items())
    return f"A list in a deployment or memory key is a sweep, also within {blocks}, but not for {fixed}." + (
        usual and f" Without `timings`, it sweeps {usual} by default."
    )


def _section(section: Section) -> Iterator[str]:
    model, fields = section.model, section.model.model_fields
    bases = [base for base in SHARED if issubclass(model, base) and base is not model]
    introduction = [one_line(model.__doc__)]
    if bases:
        introduction.append(f"It also takes: {', '.join(_link(TITLES[base]) for base in bases)}.")
    if issubclass(model, Deployments):
        introduction.append(_sweeps(model))
    yield f"### {section.title}\n\n{' '.join(introduction)}\n"
    inherited = {(name, description(field)) for base in bases for name, field in base.model_fields.items()}
    kinds = get_type_hints(model)
    rows = [
        f"| `{name}` | {in_words(kinds[name], LINKS)} | {_default(model, name)} | {description(fields[name])} |"
        for name in dict.fromkeys([*section.first.split(), *fields])
        if (name, description(fields[name])) not in inherited
    ]
    if rows:
        yield "\n".join(["| Key | Type | Default | Description |", "|---|---|---|---|", *rows, ""])


def page() -> str:
    lines = [INTRODUCTION, " · ".join(map(_link, PARTS)) + "\n"]
    for title, sections in PARTS.items():
        lines.append(f"## {title}\n")
        lines += [line for section in sections for line in _section(section)]
    return "\n".join(lines)
