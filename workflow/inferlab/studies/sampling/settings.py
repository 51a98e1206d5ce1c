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
    """The maximum length of an answer. By default that of the longest logged answer to a prompt in the sweep, plus up
    to a quarter if it ended by itself, and from 128 to 16,384. Without a log, 512."""
    samples: Annotated[Count, Field(le=10_000)] = 1
    """The maximum number of answers to each prompt from each setting. Every setting gets the same seeds."""
    seed: Natural = 0
    """The seed of the answers, and of the choice of prompts."""
    max_prompts: Count | None = None
    """Use only this many prompts, taken round-robin from the categories. By default all, or 64 of a chat log: those
    that looped, and a quarter that did not."""
    layout: FileLayout | None = None
    """How to read `prompts`, if its format is not recognised."""
    stop_early: bool = True
    """Drop the settings that have lost, and stop once one is significantly better. False runs the full grid, and
    checks every setting."""


class CheckSettings(Settings):
    """Quality checks. A fix for loops is recommended only if it is shown not to harm JSON, tool calls, language,
    truncation or accuracy."""

    margin_pct: Annotated[Real, Field(gt=0, lt=100)] = 10
    """The maximum percentage points by which a setting may fail any check more often than the first setting."""
    max_pairs: Annotated[Count, Field(le=50_000)] | None = None
    """The maximum number of answers from a setting to each pool of prompts. The checks stop as soon as they can
    decide. By default 2,000 on a server, and 256 on the built-in engine."""
    items: FilePath | None = None
    """Multiple-choice questions for the accuracy check. By default questions are generated."""
    layout: FileLayout | None = None
    """How to read `items`, if its format is not recognised."""


class SamplingSettings(Generating):
    """Which sampler settings stop the model from looping, and at what cost."""

    server: Name = EMBEDDED
    """The server that answers: an entry of `servers`, or `embedded`."""
    concurrency: Annotated[Count, Field(le=1024)] = 8
    """The requests in flight on a server. The built-in engine takes them all at once."""
    prompts: FilePath = shipped("data/prompts/sampling.jsonl")
    """A file of prompts, or a chat log. Answers to prompts of the category `json` must be JSON, as must those that
    were logged as JSON."""
    settings: Annotated[Named[SamplerSettings], Field(min_length=1)] = Field(
        default_factory=_default_settings
    )
    """The sampling parameters to compare. The others are compared with the first, so put first the one that you use
    today. By default eight: `t0.7`, `t0.3` and `t1.0` with top-p 0.9, `t0.7-minp`, `t1.0-minp`, and `t0.7` with each
    of `repetition`, `presence` and `dry`. config.yaml lists five of its own."""
    checks: CheckSettings = Field(default_factory=CheckSettings)

    def check_pairs(self) -> int:
        return self.checks.max_pairs or (EMBEDDED_PAIRS if self.server == EMBEDDED else SERVER_PAIRS)

    def is_shipped(self, name: str) -> bool:
        return self.settings[name] == _default_settings().get(name)

    def generating(self) -> dict[str, object]:
        return self.model_dump(include=set(Generating.model_fields))
