"""Which of a model's files a job needs. Light enough to import while the workflow is parsed."""

from pathlib import Path
from typing import Literal

Part = Literal["config", "tokenizer", "weights"]

_TOKENIZER = [
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.*",
    "generation_config.json",
]


def patterns(part: Part) -> list[str]:
    """Each part includes the ones before it. Neither pickled weights nor code is ever fetched."""
    tokenizer = _TOKENIZER if part != "config" else []
    weights = ["model*.safetensors", "model.safetensors.index.json"] if part == "weights" else []
    return ["config.json", *tokenizer, *weights]


def folder_files(model: str, part: Part) -> list[str]:
    """The files of a model that is a folder. A Hub id has none."""
    return sorted(str(file) for pattern in patterns(part) for file in Path(model).glob(pattern))
