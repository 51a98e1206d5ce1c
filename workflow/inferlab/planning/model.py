"""What a plan needs to know of a model that is named by its Hub id, folder or config file."""

from functools import lru_cache
from pathlib import Path

from inferlab.architecture.described import shape_at, sizing_at
from inferlab.architecture.hub import PinnedModel, pin_model
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.scenario.drafter import Drafter, DraftModel
from inferlab.scenario.settings import Speculation


@lru_cache(maxsize=32)
def describe_pinned(pinned: PinnedModel) -> tuple[ModelShape, Sizing]:
    folder = pinned.folder()
    return shape_at(folder), sizing_at(folder)


def describe_model(model: str | Path) -> tuple[ModelShape, Sizing]:
    return describe_pinned(pin_model(str(model), "config"))


def stated_drafter(speculation: Speculation) -> Drafter:
    return Drafter.of(
        speculation, DraftModel(*describe_model(speculation.draft)) if speculation.draft else None
    )
