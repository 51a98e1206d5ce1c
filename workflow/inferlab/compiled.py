"""Finding the compiled build of the modules that have a `.pxd` file beside them.

A build lies in a folder that is named after the hash of those sources. So one that an edit has outdated is never
loaded, and the source runs in its place.
"""

import hashlib
import logging
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

PACKAGE = Path(__file__).parent
BUILDS = PACKAGE / "_compiled"
VARIABLE = "INFERLAB_UNCOMPILED"
SLOW = (
    "inferlab's simulator is not compiled, so replays and plans take about 20 times as long. Install a C compiler "
    "and Python's headers, and then install inferlab again; in a checkout, run `make setup`."
)


def sources() -> dict[str, Path]:
    """By their modules' names."""
    files = sorted(each.with_suffix(".py") for each in PACKAGE.glob("**/*.pxd"))
    return {".".join(each.relative_to(PACKAGE.parent).with_suffix("").parts): each for each in files}


@cache
def build_folder() -> Path:
    digest = hashlib.sha256(EXTENSION_SUFFIXES[0].encode())
    for source in sources().values():
        digest.update(source.read_bytes() + source.with_suffix(".pxd").read_bytes())
    return BUILDS / digest.hexdigest()[:16]


@cache
def is_compiled() -> bool:
    return os.environ.get(VARIABLE) != "1" and build_folder().is_dir()


@cache
def warn_once_if_uncompiled() -> None:
    if not is_compiled():
        logging.getLogger(PACKAGE.name).warning(SLOW)


def let_signals_through() -> None:
    """Python handles Ctrl-C only while it runs source, so a long compiled loop calls this now and then."""


class CompiledFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != PACKAGE.name or not os.path.exists(f"{PACKAGE}/{module.replace('.', '/')}.pxd"):
            return None
        if not is_compiled():
            return None
        return spec_from_file_location(name, build_folder() / f"{name}{EXTENSION_SUFFIXES[0]}")


def prefer_compiled() -> None:
    sys.meta_path.insert(0, CompiledFinder())
