"""What the run of a case needs: its prompt's tokens, and the model's weights."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inferlab.architecture.hub import PinnedModel, folder_at_hand, model_folder
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.studies.dissect.settings import Prompt
from inferlab.studies.dissect.tokens import split_tokens

MOST_PARAMETERS_UNASKED = 2e9


class Prepared(NamedTuple):
    tokens: list[Row]
    parts: list[Row]
    no_tokenizer: str | None = None


def _is_small(pinned: PinnedModel) -> bool:
    from inferlab.architecture.config import read_config
    from inferlab.architecture.skeleton import count_parameters  # slow to import

    return count_parameters(read_config(pinned.folder())) <= MOST_PARAMETERS_UNASKED


def prepare_case(pinned: PinnedModel, prompt: Prompt, run: bool | None) -> Prepared:
    try:
        tokenizer = Tokenizer(model_folder(pinned.model, "tokenizer", pinned.revision))
    except (OSError, ValueError) as error:
        message = " ".join(str(error).replace(pinned.model, Path(pinned.model).name).split())
        return Prepared([], [], message[:300].rstrip("."))
    has_weights = folder_at_hand(pinned.model, "weights", pinned.revision) is not None
    if not has_weights and (run or (run is None and _is_small(pinned))):
        with suppress(InputError):  # the run says that they are missing
            model_folder(pinned.model, "weights", pinned.revision)
    return Prepared(*split_tokens(prompt, tokenizer))
