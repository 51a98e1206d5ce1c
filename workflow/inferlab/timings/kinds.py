"""An entry of `timings` is of one kind, which the key that the user wrote decides. A new kind is listed here."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias, get_args

from pydantic import BeforeValidator

from inferlab.settings import Settings
from inferlab.timings.catalog.entry import CatalogSource
from inferlab.timings.entry import Entry
from inferlab.timings.learned.entry import LogSource, ServerSource
from inferlab.timings.learned.prometheus import PrometheusSource
from inferlab.timings.operators.entry import FileSource

TimingsSource: TypeAlias = FileSource | CatalogSource | ServerSource | LogSource | PrometheusSource
KINDS: tuple[type[TimingsSource], ...] = get_args(TimingsSource)
KEYS = frozenset(name for kind in KINDS for name in kind.model_fields)


def kind_of(values: Mapping[str, Any]) -> type[TimingsSource]:
    asked = [kind for kind in KINDS if values.get(kind.key) is not None]
    # Beside another kind's key, `gpu` only describes the device.
    asked = [kind for kind in asked if kind is not CatalogSource] or asked
    if len(asked) > 1:
        raise ValueError(f"give {asked[0].origin} or {asked[1].origin}, not both")
    if not asked or (asked == [CatalogSource] and values.get("model") is None):
        raise ValueError(
            "give a path, a server, a log, or else a gpu and a model; for metrics, give prometheus"
        )
    return asked[0]


def _misplaced(name: str, kind: type[TimingsSource]) -> ValueError:
    *others, last = (each.origin for each in KINDS if name in each.model_fields)
    origins = f"{', '.join(others)} or {last}" if others else last
    return ValueError(f"{name} is for a latency model from {origins}, and this one is from {kind.origin}")


def source_of(values: object) -> Entry:
    """Validated as its own kind alone: a union's message would list a mistake for each of its members."""
    if isinstance(values, Entry):
        return values
    if not isinstance(values, Mapping):
        raise ValueError("expected a mapping such as {path: FOLDER} or {gpu: h100_sxm, model: MODEL}")
    # First, since a mistyped key may be the one that tells the kind.
    Settings.model_validate({name: value for name, value in values.items() if name not in KEYS})
    kind = kind_of(values)
    # Config files are merged, so null is the only way to take back a key of another kind.
    stated = {name: value for name, value in values.items() if name in kind.model_fields or value is not None}
    if misplaced := stated.keys() - kind.model_fields.keys():
        raise _misplaced(min(misplaced), kind)
    return kind.model_validate(stated)


StatedSource = Annotated[TimingsSource, BeforeValidator(source_of)]
