"""A user's text, JSON or YAML file, within limits. Light enough to import while the workflow is parsed."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import yaml

from inferlab.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_YAML_BYTES = 8 * 2**20
YAML_NULL, YAML_TEXT = "tag:yaml.org,2002:null", "tag:yaml.org,2002:str"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str:
    """Such as `.csv`, also for `a.csv.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


@contextmanager
def open_text(path: Path, limit: int = MAX_BYTES) -> Iterator[TextIO]:
    require_size(path, limit)
    opener = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from error


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    with open_text(path, limit) as stream:
        text = stream.read(limit + 1)
    if len(text) > limit:
        raise TooLargeError(path, limit)
    return text


class TooLargeError(InputError):
    def __init__(self, path: Path, limit: int) -> None:
        super().__init__(f"{path} is larger than the limit of {limit // 2**20:,} MiB.")


def require_size(path: Path, limit: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    if path.stat().st_size > limit:
        raise TooLargeError(path, limit)


class _PlainYaml(yaml.SafeLoader):
    """Text stays as it was typed: `no` is a language, and `1.10` a version. Its reader knows what is a number."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        return YAML_TEXT if kind is yaml.ScalarNode and tag != YAML_NULL else tag

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # they let a small file unfold into a huge one
            raise yaml.YAMLError(f"aliases are not supported (line {self.peek_event().start_mark.line + 1})")
        node: Any = super().compose_node(parent, index)
        if isinstance(parent, yaml.SequenceNode) and node.tag == YAML_NULL and node.value:
            node.tag = YAML_TEXT  # an option may be the word null
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):  # the later one would silently win
            name = Counter(key.value for key, _ in node.value).most_common(1)[0][0]
            raise yaml.YAMLError(f"{name} appears twice (from line {node.start_mark.line + 1})")
        return mapping


@contextmanager
def _parsing(name: object) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, yaml.YAMLError) as error:
        raise InputError(f"{name} cannot be parsed: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply.") from error


def parse_yaml(text: str, name: object) -> Any:
    with _parsing(name):
        return yaml.load(text, _PlainYaml)


def read_document(
    path: Path, limit: int = MAX_BYTES, parse_float: Callable[[str], float] | None = None
) -> Any:
    """A whole JSON or YAML file."""
    if format_of(path) != ".json":
        return parse_yaml(read_text(path, MAX_YAML_BYTES), path)
    with _parsing(path):
        return json.loads(read_text(path, limit), parse_float=parse_float)
