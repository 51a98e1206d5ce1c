"""The table of vLLM's rules against the source of its releases.

    python tests/vllm_source.py FOLDER...

Each folder is named after a release, such as 0.24.0, and holds the `vllm` folder of its wheel.
"""

import re
import sys
from pathlib import Path

from inferlab.serving.versions import CATALOG_VLLM, version_of
from inferlab.serving.vllm_rules import FIRST_WITH_FAMILY, Rule


def _text(path):
    return path.read_text() if path.is_file() else ""


def disagreements(package, version):
    """For the first release of a version, a rule's words are there from its version on, and not before.

    Code moves between releases, so only the catalog's must have them in the file that the rule names.
    """
    whole = "\n".join(path.read_text() for path in package.rglob("*.py"))
    found = []
    for rule in Rule:
        text = _text(package / rule.source)
        if version != CATALOG_VLLM and (rule.holds(version) or not text):
            text = whole
        if rule.words and (rule.words in text) != rule.holds(version):
            found.append(rule.name)
    registry = _text(package / "model_executor/models/registry.py")
    for family, (since, name) in FIRST_WITH_FAMILY.items():
        if (f'"{name}"' in registry) != (version >= since):
            found.append(family)
    return found


def flags_of(package):
    """With the negation that a switch has."""
    parsers = ("engine/arg_utils.py", "entrypoints/openai/cli_args.py")
    flags = {flag for name in parsers for flag in re.findall(r"[\"']--([a-z-]+)[\"']", _text(package / name))}
    return {f"--{start}{flag}" for flag in flags for start in ("", "no-")}


if __name__ == "__main__":
    results = {
        each.name: disagreements(each / "vllm", version_of(each.name)) for each in map(Path, sys.argv[1:])
    }
    for release, names in results.items():
        print(release, ", ".join(names) or "agrees")
    sys.exit(any(results.values()))
