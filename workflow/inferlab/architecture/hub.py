"""Finding a model's files in a folder or on the Hugging Face Hub, and pinning their revision."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from inferlab.architecture.model_files import (
    CATALOG_PACKAGE,
    QUANTISATION,
    Part,
    folder_files,
    installed_catalog,
    patterns,
)
from inferlab.errors import InputError
from inferlab.records.files import sha256
from inferlab.records.schema import TEXT, columns

VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt")
MODEL = columns(model=TEXT, part=TEXT, revision=TEXT)


class PinnedModel(NamedTuple):
    model: str
    part: Part
    revision: str
    """The Hub commit, the release of the catalog whose copy of the config is used, or a hash of local files."""

    @classmethod
    def of(cls, table: Any) -> "PinnedModel":
        return cls(*table.iloc[0])

    def folder(self) -> Path:
        return model_folder(self.model, self.part, self.revision)


def pin_model(model: str, part: Part) -> PinnedModel:
    folder = model_folder(model, part)
    if not Path(model).exists():
        catalog = installed_catalog()
        return PinnedModel(model, part, catalog.release if catalog and folder.is_file() else folder.name)
    hashes = [(Path(file).name, sha256(file)) for file in folder_files(model, part)]
    return PinnedModel(model, part, hashlib.sha256(repr(hashes).encode()).hexdigest())


def _is_gguf(model: str) -> bool:
    """Such a folder or repository often has the config.json of the 16-bit model that it was made from."""
    path = Path(model)
    if not path.is_dir():
        return bool(re.search(r"\.gguf$" if path.exists() else r"[-_.]gguf\b", path.name.lower()))
    has_gguf = any(path.glob("*.gguf")) or any(path.glob("*/*.gguf"))
    return has_gguf and not any(path.glob("*.safetensors"))


def model_folder(model: str, part: Part, revision: str | None = None) -> Path:
    """A local folder with that part of the model, or its config file. What is at hand needs no network."""
    if part != "tokenizer" and _is_gguf(model):
        raise InputError(
            f"Model {model} is in GGUF format, whose precision no config.json states. Name the model that it was "
            "converted from, and state the precision with `weights`, such as int4 or int8."
        )
    if Path(model).is_file() and part == "config":
        return Path(model)
    if Path(model).exists():
        folder = Path(model)
    else:
        is_copy = (revision or "").startswith(CATALOG_PACKAGE)
        revision = None if is_copy else revision
        cached = _cached_snapshot(model, revision)
        if part == "config" and (is_copy or not (cached or revision)) and (copy := _catalogs_copy(model)):
            return copy
        folder = cached if cached and not _lacks(cached, part) else _download(model, part, revision)
        _complete_quantisation(model, folder)
    if missing := _lacks(folder, part):
        raise InputError(f"Model {model} has no {missing}.")
    return folder


def _catalogs_copy(model: str) -> Path | None:
    """So a well-known model is sized and planned with no network, and no access to a gated repository."""
    catalog = installed_catalog()
    if catalog is None:
        return None
    name = f"{model.replace('/', '--')}_config.json".lower()
    return next((file for file in catalog.folder.glob("model_configs/*") if file.name.lower() == name), None)


def _complete_quantisation(model: str, snapshot: Path) -> None:
    """A snapshot that was downloaded without that file would be sized at 16 bits."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    is_named_so = re.search("fp[48]|awq", model.lower())
    if is_named_so and try_to_load_from_cache(model, QUANTISATION, revision=snapshot.name) is None:
        with suppress(Exception):  # most have none, and the cache then remembers that
            hf_hub_download(model, QUANTISATION, revision=snapshot.name)


def folder_at_hand(model: str, part: Part, revision: str | None) -> Path | None:
    """Like `model_folder`, but it downloads nothing."""
    if (revision or "").startswith(CATALOG_PACKAGE):
        revision = None
    folder = Path(model) if Path(model).is_dir() else _cached_snapshot(model, revision)
    return folder if folder and not _lacks(folder, part) else None


def _lacks(folder: Path, part: Part) -> str | None:
    if not (folder / "config.json").is_file():
        return "config.json"
    # Without its vocabulary a tokenizer still loads, and drops all ordinary text.
    if part != "config" and not any((folder / name).is_file() for name in VOCABULARIES):
        return "tokenizer files"
    if part == "weights":
        shards = list(folder.glob("model*.safetensors"))
        # A shard is named model-00001-of-00004.safetensors.
        counts = [int(shard.stem.rpartition("-of-")[2]) for shard in shards if "-of-" in shard.stem]
        if len(shards) < max(counts, default=1):
            return "complete weights in safetensors format"
    return None


def _cached_snapshot(model: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json", revision=revision)
    except ValueError:  # not a valid Hub id: the download says so
        return None
    return Path(config).parent if isinstance(config, str) else None


def _served_commit(model: str, revision: str | None) -> str:
    """The commit that serves the config, as in transformers: a mirror's index may name one that it lacks."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except RemoteEntryNotFoundError as error:
        raise InputError(f"Model {model} has no config.json.") from error


def _download(model: str, part: Part, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        commit = _served_commit(model, revision)
        return Path(snapshot_download(model, revision=commit, allow_patterns=patterns(part)))
    except InputError:
        raise
    except Exception as error:  # the Hub client's errors share no base class
        raise InputError(
            f"Model {model} cannot be found: it is not a folder here, and the Hugging Face Hub did not "
            f"serve it ({type(error).__name__}). Check the name, the network and, for a gated model, "
            "`hf auth login`."
        ) from error
