"""Greedy decoding, for timing the engine on a machine that has no pydantic for its settings."""

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from inferlab.engine.settings import SamplerSettings


class _Greedy:
    """All that the sampler reads of `SamplerSettings(temperature=0)`."""

    is_greedy = True
    order = None
    repetition_penalty = 1.0
    presence_penalty = frequency_penalty = dry_multiplier = 0.0


GREEDY = cast("SamplerSettings", _Greedy())
