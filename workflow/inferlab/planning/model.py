"""The drafter of a plan that is made outside the workflow."""

from inferlab.architecture.described import describe_model
from inferlab.scenario.drafter import Drafter, DraftModel
from inferlab.scenario.settings import Speculation


def stated_drafter(speculation: Speculation) -> Drafter:
    return Drafter.of(
        speculation, DraftModel(*describe_model(speculation.draft)) if speculation.draft else None
    )
