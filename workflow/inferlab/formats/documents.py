"""A user's text, JSON or YAML file, within limits. Light enough to import while the workflow is parsed."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from inferlab.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_YAML_BYTES = 8 * 2**20


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    require_size(path, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def require_size(path: Path, limit: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB.")


class _PlainYaml(yaml.SafeLoader):
    # Aliases let a small file unfold into a huge one.
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError(f"aliases are not supported (line {self.peek_event().start_mark.line + 1})")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):  # the later one would silently win
            name = Counter(key.value for key, _ in node.value).most_common(1)[0][0]
            raise yaml.YAMLError(f"{name} appears twice (from line {node.start_mark.line + 1})")
        return mapping


def read_document(path: Path, limit: int = MAX_BYTES) -> Any:
    """A whole JSON or YAML file."""
    try:
        if path.suffix.lower() == ".json":
            return json.loads(read_text(path, limit))
        return yaml.load(read_text(path, MAX_YAML_BYTES), _PlainYaml)
    except (json.JSONDecodeError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be parsed: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.") from error
