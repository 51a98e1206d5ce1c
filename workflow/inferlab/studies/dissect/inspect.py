"""What can be known of a case's model without running it."""

from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.layers import sizing_of
from inferlab.architecture.skeleton import build_skeleton
from inferlab.records.tables import Row
from inferlab.studies.dissect.anatomy import facts, tensors


def inspect_case(pinned: PinnedModel, prompt_tokens: int, no_tokenizer: str | None) -> dict[str, list[Row]]:
    config = read_config(pinned.folder())
    sizing, skeleton = sizing_of(config), build_skeleton(config)
    return {
        "facts": [facts(skeleton, sizing) | {"no_tokenizer": no_tokenizer}],
        "sizing": sizing.rows(),
        "tensors": tensors(skeleton, sizing, prompt_tokens),
    }
