"""The table of vLLM's rules, and the flags that are written, against the source of its releases.

    python tests/vllm_source.py FOLDER...

Each folder is named after a release, such as 0.24.0, and holds the `vllm` folder of its wheel.
"""

import re
import sys
from pathlib import Path

from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.serving import vllm_flags
from inferlab.serving.launch import Launch
from inferlab.serving.versions import CATALOG_VLLM, version_of
from inferlab.serving.vllm_rules import FIRST_WITH_FAMILY, Rule


def _text(path):
    return path.read_text() if path.is_file() else ""


def disagreements(package, version):
    """For the first release of a version, a rule's words are there from its version on, and not before.

    Code moves between releases, so only the catalog's must have them in the file that the rule names. Later
    releases reword them too, so of those only the changes are checked.
    """
    whole = "\n".join(path.read_text() for path in package.rglob("*.py"))
    found = []
    for rule in Rule:
        if version > CATALOG_VLLM >= max(rule.since, rule.until or rule.since):
            continue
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


def _flags_written(version):
    """Every flag that a command for that version can have, unless a refusal stands in its way."""
    settings = {"tensor_parallel": 2, "expert_parallel": 2, "kv_cache": "bf16", "prefix_caching": False}
    settings |= dict.fromkeys([*vllm_flags.LIMITS, "memory_utilization", "kv_blocks", "block_size"], 1)
    settings["data_parallel"] = 1 + Rule.DATA_PARALLEL.holds(version)
    settings["caches_states"] = Rule.STATE_CACHING.holds(version)
    words = vllm_flags.quantisation_flags("fp8", version)
    for is_async in {False, Rule.ASYNC_SCHEDULING.holds(version)}:
        words += vllm_flags.flags(settings | {"async_scheduling": is_async}, version)
    sizing = Sizing(0, 0, [], (), has_other_parts=True)
    for ranks in {1, 1 + Rule.DATA_PARALLEL_ON_RAY.holds(version)}:
        launch = Launch(Memory(), None, sizing, Parallelism(16, ranks), GPUS["h100_sxm"], 80, 1, 1)
        words += vllm_flags.launch_flags(launch, version)
    return {word for word in words if word.startswith("--")}


def unknown_flags(package, version):
    names = re.findall(r"[\"']--([a-z-]+)[\"']", _text(package / "engine/arg_utils.py"))
    return sorted(_flags_written(version) - {f"--{start}{name}" for name in names for start in ("", "no-")})


if __name__ == "__main__":
    releases = {each.name: (each / "vllm", version_of(each.name)) for each in map(Path, sys.argv[1:])}
    results = {name: disagreements(*each) + unknown_flags(*each) for name, each in releases.items()}
    for release, names in results.items():
        print(release, ", ".join(names) or "agrees")
    sys.exit(any(results.values()))
