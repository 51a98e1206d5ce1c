"""An engine's version, as users write it."""

import re
from typing import Annotated

from pydantic import BeforeValidator

Version = tuple[int, int]
OLDEST_VLLM, CATALOG_VLLM = (0, 8), (0, 24)


def version_of(text: str) -> Version:
    """The patch level changes nothing that is modelled."""
    found = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(\.\d[\w.+-]*)?", text.strip().lower())
    if not found:
        raise ValueError(f'{text!r:.40} is not a version, such as "0.11" or "0.24.0"')
    return int(found[1]), int(found[2])


def in_text(version: Version) -> str:
    return "{}.{}".format(*version)


def _spelled_alike(stated: object) -> str:
    version = version_of(str(stated))
    if isinstance(stated, float) and (0, 0) < version < OLDEST_VLLM:  # YAML reads 0.20 as 0.2
        version = (0, 10 * version[1])
    if version < OLDEST_VLLM:
        raise ValueError(
            f"vLLM before {in_text(OLDEST_VLLM)} had another scheduler, which is not modelled. "
            "Other engines take no engine_version"
        )
    return in_text(version)


EngineVersion = Annotated[str, BeforeValidator(_spelled_alike)]
