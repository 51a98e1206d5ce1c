"""Which of a model's files a job needs. Light enough to import while the workflow is parsed."""

from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

Part = Literal["config", "tokenizer", "weights"]
QUANTISATION = "hf_quant_config.json"
CATALOG_PACKAGE = "aiconfigurator-core"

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
    return ["config.json", QUANTISATION, *tokenizer, *weights]


def quantisation_file(config: Path) -> Path:
    """Beside `config.json`, or with the same beginning beside `NAME_config.json`."""
    return config.with_name(config.name.removesuffix("config.json") + QUANTISATION)


def folder_files(model: str, part: Part) -> list[str]:
    """The files of a model that is a folder or a config file. A Hub id has none."""
    if Path(model).is_file():
        return [str(file) for file in (Path(model), quantisation_file(Path(model))) if file.is_file()]
    return sorted(str(file) for pattern in patterns(part) for file in Path(model).glob(pattern))


class Catalog(NamedTuple):
    """The installed package, which is read as data and never imported."""

    folder: Path
    release: str


@cache
def installed_catalog() -> Catalog | None:
    try:
        package = metadata.distribution(CATALOG_PACKAGE)
    except metadata.PackageNotFoundError:
        return None
    return Catalog(
        Path(str(package.locate_file("aiconfigurator_core"))), f"{CATALOG_PACKAGE} {package.version}"
    )
