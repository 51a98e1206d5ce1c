"""All that can be known of a case without running it. It fetches what the run will need."""

from contextlib import suppress
from pathlib import Path

from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel, model_folder
from inferlab.architecture.layers import sizing_of
from inferlab.architecture.skeleton import build_skeleton
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.studies.dissect.anatomy import facts, tensors
from inferlab.studies.dissect.settings import Prompt
from inferlab.studies.dissect.tokens import split_tokens

MOST_PARAMETERS_UNASKED = 2e9


def inspect_case(pinned: PinnedModel, prompt: Prompt, run: bool | None) -> dict[str, list[Row]]:
    config = read_config(pinned.folder())
    sizing, skeleton = sizing_of(config), build_skeleton(config)
    known, tokens, parts = facts(skeleton, sizing), list[Row](), list[Row]()
    try:
        tokenizer = Tokenizer(model_folder(pinned.model, "tokenizer", pinned.revision))
    except (OSError, ValueError) as error:
        message = " ".join(str(error).replace(pinned.model, Path(pinned.model).name).split())
        known["no_tokenizer"] = message[:300].rstrip(".")
    else:
        tokens, parts = split_tokens(prompt, tokenizer)
        if run or (run is None and sizing.parameters <= MOST_PARAMETERS_UNASKED):
            with suppress(InputError):  # the run says that they are missing
                model_folder(pinned.model, "weights", pinned.revision)
    shapes = tensors(skeleton, sizing, len(tokens))
    return {"facts": [known], "sizing": sizing.rows(), "tensors": shapes, "tokens": tokens, "parts": parts}
