"""How far a setting is from the one in use. Of two cures, the nearer changes less of what the model would say."""

import math

from inferlab.engine.settings import SamplerSettings

# The change of each that people usually try first counts as 1. DRY's counts as a half, since it acts only on repeats.
USUAL_CHANGES = {
    "temperature": 0.3,
    "top_p": 0.1,
    "min_p": 0.05,
    "presence_penalty": 0.5,
    "frequency_penalty": 0.25,
    "dry_multiplier": 1.6,
}
USUAL_REPETITION_PENALTY = 1.1


def _dry_strength(sampler: SamplerSettings) -> float:
    """Its penalty for a repeat of four tokens, over that of the usual base and allowed length."""
    return sampler.dry_multiplier * sampler.dry_base ** max(0, 4 - sampler.dry_allowed_length) / 1.75**2


def harshness(sampler: SamplerSettings, first: SamplerSettings) -> float:
    ours, theirs = (each.model_dump() | {"dry_multiplier": _dry_strength(each)} for each in (sampler, first))
    changes = [abs(ours[name] - theirs[name]) / usual for name, usual in USUAL_CHANGES.items()]
    changes.append(
        abs(math.log(sampler.repetition_penalty / first.repetition_penalty, USUAL_REPETITION_PENALTY))
    )
    if max(sampler.top_k, 0) != max(first.top_k, 0):
        changes.append(1)
    return round(sum(changes), 6)
