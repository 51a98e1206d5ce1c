"""Writes config/README.md and the JSON Schemas from the settings: python docs/build_reference.py [FOLDER]"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

# Reading the fields' docstrings is slow, so only this script asks for it, before any setting is defined.
BaseModel.model_config["use_attribute_docstrings"] = True

from inferlab.pipeline.config import Config  # noqa: E402
from inferlab.scenario.deployment import SWEEPABLE, Deployment, Deployments  # noqa: E402
from inferlab.scenario.traffic import Traffic  # noqa: E402
from inferlab.settings import Settings  # noqa: E402
from inferlab.studies.dissect.settings import Case  # noqa: E402
from inferlab.timings.entry import Entry  # noqa: E402
from inferlab.workflow_root import WORKFLOW_ROOT  # noqa: E402

INTRODUCTION = """# Settings

`config.yaml` is always read. A file given with `--configfile` is merged into it: mappings merge, lists replace,
and `NAME: null` removes a named entry. Relative paths start at the working directory, a model is a Hub id or a
folder, and an unknown key is an error. Editors can check a file against `config.schema.json` or
`case.schema.json`, which also hold each number's range.

This page is written by `docs/build_reference.py`.
"""
SWEEPING = ("Plan", "Search")
SHARED = {Traffic: "Traffic keys", Deployment: "Deployment keys"}
WORDS = {int: "integer", float: "number", str: "text", bool: "true or false"}
BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


def nested(kind: Any, path: str) -> Iterator[tuple[str, type[Settings]]]:
    if isinstance(kind, type) and issubclass(kind, Settings):
        yield path, kind
    for part in get_args(kind):
        yield from nested(part, path + {dict: ".NAME", list: "[]"}.get(get_origin(kind), ""))  # type: ignore[arg-type]


def in_words(kind: Any) -> str:
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part not in (type(None), ...)]
    if origin in (Union, UnionType):
        return in_words(parts[0])
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin in (list, tuple, dict):
        return f"{in_words(parts[-1])} by name" if origin is dict else f"list: {in_words(parts[-1])}"
    return WORDS.get(kind, "mapping")


def sweeps(model: type[Settings]) -> str:
    if not issubclass(model, Deployments):
        return ""
    usual = ", ".join(f"`{name}: {values}`" for name, values in model.usual_sweeps.items())
    return ", of which any but a mapping may be a list to sweep" + (
        usual and f". By default it sweeps {usual}"
    )


def tables(model: type[Settings], path: str, seen: dict[type, str]) -> Iterator[str]:
    fields = model.model_fields
    shared = [each for each in SHARED if issubclass(model, each) and model is not each]
    if issubclass(model, Entry):  # one table for each kind, led by the key that asks for it
        yield f"\n## `{path}` with `{model.key}`\n\n{model.__doc__}\n"
        fields = {name: fields[name] for name in (model.key, "model", "gpu") if name in fields} | fields
    elif model in SHARED:
        yield f"\n## {SHARED[model]}\n\nOf a cell, a search, a what-if and a plan alike.\n"
    else:
        yield f"\n## `{path}`\n" if path else "\n## Top level\n"
    if shared:
        fields = {
            name: each for name, each in fields.items() if not any(name in own.model_fields for own in shared)
        }
        keys = "the [traffic keys](#traffic-keys) and the [deployment keys](#deployment-keys)"
        yield f"{' '.join((model.__doc__ or '').split())} It also takes {keys}{sweeps(model)}.\n"
    if model in seen:
        yield f"As `{seen[model]}`."
        return
    seen[model], kinds = path, get_type_hints(model)
    yield "| Key | Type | Default | Meaning |\n|---|---|---|---|"
    groups = []
    for name, field in fields.items():
        groups += (inner := list(nested(kinds[name], f"{path}.{name}".lstrip("."))))
        default = None if field.is_required() or inner else field.get_default(call_default_factory=True)
        shown = "required" if field.is_required() else "" if default is None else f"`{json.dumps(default)}`"
        is_told_below = inner and issubclass(inner[0][1], Deployment)
        meaning = " ".join(
            (field.description or (inner[0][1].__doc__ if inner and not is_told_below else "") or "").split()
        )
        yield f"| `{name}` | {in_words(kinds[name])} | {shown.replace(f'{WORKFLOW_ROOT}/', '')} | {meaning} |"
    for inner_path, inner_model in groups:
        yield from tables(inner_model, inner_path, seen)


def as_users_write(schema: Any) -> Any:
    """The validators also take a null entry, a lone value for a sweep and a text for a document."""
    if not isinstance(schema, dict):
        return [as_users_write(each) for each in schema] if isinstance(schema, list) else schema
    schema = {BOUNDS.get(name, name): as_users_write(each) for name, each in schema.items()}
    schema.pop("shipped", None)
    for pattern, entry in schema.get("patternProperties", {}).items():
        schema["patternProperties"][pattern] = {"anyOf": [entry, {"type": "null"}]}
    for name in SWEEPABLE if schema.get("title") in SWEEPING and "properties" in schema else ():
        own = schema["properties"][name]
        schema["properties"][name] = {"anyOf": [own, {"type": "array", "items": own, "minItems": 1}]}
    if schema.get("maxItems") == 256:
        return {"anyOf": [schema, schema["items"]]}
    return schema | {"type": ["object", "string"]} if schema.get("title") == "Document" else schema


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else WORKFLOW_ROOT / "config"
    described: dict[type, str] = {}
    lines = [INTRODUCTION.rstrip(), *tables(Config, "", described)]
    for kind in SHARED:
        lines += tables(kind, "", described)
    lines += tables(Case, "a case file", described)
    (folder / "README.md").write_text(
        "\n".join(lines).replace("a case file.", "case: ") + "\n", encoding="utf-8"
    )
    for title, root in (("config", Config), ("case", Case)):
        text = json.dumps(as_users_write(root.model_json_schema()), indent=1)
        (folder / f"{title}.schema.json").write_text(text + "\n")
