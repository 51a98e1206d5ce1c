"""A model's shape and sizes, worked out once for each config: that takes seconds of importing transformers."""

from collections.abc import Callable
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.hub import PinnedModel, pin_model
from inferlab.architecture.matrix import Matrix
from inferlab.architecture.model_files import quantisation_file
from inferlab.architecture.operators import Role
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import LayerCache, Sizing
from inferlab.records.cache import remembered
from inferlab.records.files import sha256

Fields = dict[str, Any]


@cache
def _code() -> list[str]:
    sources = map(sha256, sorted(Path(__file__).parent.glob("*.py")))
    return [*sources, *map(metadata.version, ("transformers", "torch"))]


def _remembered(work_out: Callable[[Any], Fields], location: Path) -> Fields:
    config = location if location.is_file() else location / "config.json"
    files = [sha256(file) for file in (config, quantisation_file(config)) if file.is_file()]

    def from_the_config() -> Fields:
        import inferlab.quick_start  # noqa: F401

        return work_out(read_config(location))

    return remembered("models", [work_out.__name__, files, _code()], from_the_config)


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
