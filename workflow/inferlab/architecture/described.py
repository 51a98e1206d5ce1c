"""A model's shape and sizes, worked out once for each config: that takes seconds of importing transformers."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.hub import PinnedModel, pin_model
from inferlab.architecture.matrix import Matrix
from inferlab.architecture.model_files import quantisation_file
from inferlab.architecture.operators import Role
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import LayerCache, Sizing
from inferlab.records.files import replacing, sha256
from inferlab.records.stamp import digest

CACHE_VARIABLE = "INFERLAB_CACHE"
Fields = dict[str, Any]


@cache
def _code() -> list[str]:
    sources = map(sha256, sorted(Path(__file__).parent.glob("*.py")))
    return [*sources, *map(metadata.version, ("transformers", "torch"))]


def _remembered(work_out: Callable[[Any], Fields], location: Path) -> Fields:
    config = location if location.is_file() else location / "config.json"
    files = [sha256(file) for file in (config, quantisation_file(config)) if file.is_file()]
    folder = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("inferlab"))
    path = folder / "models" / f"{digest([work_out.__name__, files, _code()])}.json"
    with suppress(OSError, ValueError, TypeError):
        checksum, fields = json.loads(path.read_bytes())
        if checksum == digest(fields):
            return dict(fields)
    import inferlab.quick_start  # noqa: F401

    fields = work_out(read_config(location))
    with suppress(OSError), replacing(path) as scratch:  # a home that is read-only only costs time
        scratch.write_text(json.dumps([digest(fields), fields]))
    return dict(fields)


def _shape(config: Any) -> Fields:
    return shape_of(config)._asdict()


def _sizing(config: Any) -> Fields:
    from inferlab.architecture.layers import sizing_of

    sizing = sizing_of(config)
    matrices = [matrix._asdict() | {"role": matrix.role.name} for matrix in sizing.matrices]
    return sizing._asdict() | {"matrices": matrices}


def shape_at(location: Path) -> ModelShape:
    """Of the config in that folder or file."""
    return ModelShape(**_remembered(_shape, location))


def sizing_at(location: Path) -> Sizing:
    fields = _remembered(_sizing, location)
    fields["layers"] = [LayerCache(*layer) for layer in fields["layers"]]
    fields["matrices"] = tuple(Matrix(**each | {"role": Role[each["role"]]}) for each in fields["matrices"])
    return Sizing(**fields)


@lru_cache(maxsize=32)
def describe_pinned(pinned: PinnedModel) -> tuple[ModelShape, Sizing]:
    folder = pinned.folder()
    return shape_at(folder), sizing_at(folder)


def describe_model(model: str | Path) -> tuple[ModelShape, Sizing]:
    """By its Hub id, folder or config file."""
    return describe_pinned(pin_model(str(model), "config"))
