from typing import Annotated

from pydantic import Field

from inferlab.client.settings import EMBEDDED
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.settings import FileLayout
from inferlab.settings import Count, FilePath, Name, Named, Natural, Real, Settings, shipped

SERVER_PAIRS, EMBEDDED_PAIRS = 2000, 256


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
    max_new_tokens: Count | None = None
    """By default as long as the longest logged answer to a swept prompt, from 128 to 16,384. Without a log, 512."""
    samples: Annotated[Count, Field(le=10_000)] = 1
    """The most answers of a setting to each prompt. Every setting gets the same seeds."""
    seed: Natural = 0
    max_prompts: Count | None = None
    """Use only this many prompts, taken from each category in turn. Of a chat log, by default 64: those that
    looped in it, and a quarter that did not."""
    layout: FileLayout | None = None
    stop_early: bool = True
    """Give beaten settings no more answers, and stop once one is shown to be better. False runs the full grid,
    and checks every setting."""


class CheckSettings(Settings):
    """A cure is recommended only if it is shown not to harm JSON, tool calls, language, truncation or right answers."""

    margin_pct: Annotated[Real, Field(gt=0, lt=100)] = 10
    """The most percentage points by which a cure may fail any check more often than the first setting."""
    max_pairs: Annotated[Count, Field(le=50_000)] | None = None
    """The most answers of a setting to each pool of prompts. It stops as soon as it can decide. By default 2,000 at a
    server, and 256 on the embedded engine."""
    items: FilePath | None = None
    """Multiple-choice items, on which right answers are checked. By default questions are computed."""
    layout: FileLayout | None = None
    """Of `items`."""


class SamplingSettings(Generating):
    """Which sampler settings stop the model from looping, and at what cost."""

    server: Name = EMBEDDED
    """An entry of `servers`, or `embedded`."""
    concurrency: Annotated[Count, Field(le=1024)] = 8
    """Requests in flight at a server. The embedded engine takes them all at once."""
    prompts: FilePath = shipped("data/prompts/sampling.jsonl")
    """Prompts, or a chat log. Answers to prompts of the category `json` must be JSON, as must those logged as JSON."""
    settings: Annotated[Named[SamplerSettings], Field(min_length=1)] = Field(
        default_factory=_default_settings
    )
    """The others are compared with the first. So put first the one that you use today."""
    checks: CheckSettings = Field(default_factory=CheckSettings)

    def check_pairs(self) -> int:
        return self.checks.max_pairs or (EMBEDDED_PAIRS if self.server == EMBEDDED else SERVER_PAIRS)

    def is_shipped(self, name: str) -> bool:
        return self.settings[name] == _default_settings().get(name)

    def generating(self) -> dict[str, object]:
        return self.model_dump(include=set(Generating.model_fields))
