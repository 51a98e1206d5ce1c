"""Whether a server used speculative decoding while it was probed, as far as the probes' stamp shows."""

import re

from inferlab.client.identity import Identity
from inferlab.records.stamp import Stamp

# Those of vLLM, SGLang, llama.cpp and inferlab that switch it on. Others, such as a draft's length, do not.
WITH_A_VALUE = (
    r"--speculative[-_](config(\.\w+)?|model|algo(rithm)?)|--speculate|"
    r"--(model-draft|hf-repo-draft|spec-draft-model|spec-draft-hf|spec-type)|-md|-hfd|-hfrd"
)
SWITCHED_ON = re.compile(
    rf"""(?<![^\s'"])(({WITH_A_VALUE})[\s=]+(?!['"]?(none|null|0)(?![^\s'"]))[^\s=]|--spec-default)""",
    re.IGNORECASE,
)


def was_speculating(stamp: Stamp) -> bool:
    launch = stamp["spec"].get("server", {}).get("launch") or []
    shown = (Identity(device.get("identity", {})).speculates() for device in stamp["measured_on"])
    return any(shown) or bool(SWITCHED_ON.search(" ".join(launch)))
