"""YAML in which every string is also a string to kubectl."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

# PyYAML would leave `y` and `1e3` bare, which kubectl's parser reads as true and as a number.
_BARE = re.compile(r"(--|/)?[A-Za-z][A-Za-z0-9_./-]+")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # PyYAML itself turns to double quotes for a text that the style cannot hold.
    style = None if _BARE.fullmatch(text) else "|" if "\n" in text else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _string)


def yaml_text(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**30)
