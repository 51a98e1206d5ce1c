from typing import Annotated

from pydantic import Field

from inferlab.client.settings import EMBEDDED
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.settings import FileLayout
from inferlab.settings import Count, FilePath, Name, Named, Natural, Settings, shipped


def _default_settings() -> dict[str, SamplerSettings]:
    usual = {"temperature": 0.7, "top_p": 0.9}
    settings = {
        "t0.7": usual,
        "t0.3": usual | {"temperature": 0.3},
        "t1.0": usual | {"temperature": 1.0},
        "t0.7-minp": {"temperature": 0.7, "min_p": 0.05},
        "t1.0-minp": {"temperature": 1.0, "min_p": 0.1},
        "repetition": usual | {"repetition_penalty": 1.1},
        "presence": usual | {"presence_penalty": 0.5},
        "dry": usual | {"dry_multiplier": 0.8, "dry_base": 1.75, "dry_allowed_length": 2},
    }
    return {name: SamplerSettings.model_validate(values) for name, values in settings.items()}


class Generating(Settings):
    max_new_tokens: Count = 128
    samples: Annotated[Count, Field(le=10_000)] = 1
    """The most answers of a setting to each prompt. Every setting gets the same seeds."""
    seed: Natural = 0
    max_prompts: Count | None = None
    """Use only this many prompts, taken from each category in turn. Of a chat log, by default 64: those that
    looped in it, and a quarter that did not."""
    layout: FileLayout | None = None
    stop_early: bool = True
    """Give beaten settings no more answers, and stop once one is shown to be better. False runs the full grid."""


class SamplingSettings(Generating):
    """Which sampler settings stop the model from looping, and at what cost."""

    server: Name = EMBEDDED
    """An entry of `servers`, or `embedded`."""
    concurrency: Annotated[Count, Field(le=1024)] = 8
    """Requests in flight at a server. The embedded engine takes them all at once."""
    prompts: FilePath = shipped("data/prompts/sampling.jsonl")
    """Prompts, or a chat log. Answers to prompts of the category `json` are checked for being JSON."""
    settings: Annotated[Named[SamplerSettings], Field(min_length=1)] = Field(
        default_factory=_default_settings
    )
    """The others are compared with the first. So put first the one that you use today."""

    def is_shipped(self, name: str) -> bool:
        return self.settings[name] == _default_settings().get(name)

    def generating(self) -> dict[str, object]:
        return self.model_dump(include=set(Generating.model_fields))
