"""The timings of a Python call, with no Snakemake and no study folder."""

import io
import os
from collections.abc import Mapping
from contextlib import redirect_stderr
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import recognised_gpu
from inferlab.architecture.model_files import quantisation_file
from inferlab.errors import InputError
from inferlab.records.tables import as_frame
from inferlab.settings import describe_mistakes
from inferlab.timings.catalog.entry import CatalogSource
from inferlab.timings.kinds import KEYS, StatedSource, TimingsSource
from inferlab.timings.learned.entry import LearnedSource, LogSource
from inferlab.timings.learned.prometheus import PrometheusSource
from inferlab.timings.operators.entry import FileSource
from inferlab.timings.source import Timings

if TYPE_CHECKING:
    from inferlab.studies.calibration.metrics.fit import FittedMetrics

REMEMBERED = 16
HOSTING = frozenset({"device_memory_gib", "tensor_parallel", "weights", "kv_cache"})
LIMITS = frozenset({"max_num_seqs", "max_num_batched_tokens", "kv_blocks", "shared_prefix_tokens"})
# A cell has these keys too. There they ask what would happen, and in an entry they state what was timed.
SHARED = HOSTING | LIMITS | {"layout", "block_size", "replicas", "routing"}
LOGGED = {"logged_replicas": "replicas", "logged_routing": "routing"}
Versions = tuple[tuple[int, ...] | None, ...]
_SOURCE: TypeAdapter[TimingsSource] = TypeAdapter(StatedSource)


def _validated(values: Mapping[str, Any]) -> TimingsSource:
    try:
        return _SOURCE.validate_python(values)
    except ValidationError as error:
        raise InputError(f"The keywords are not valid:\n{describe_mistakes(error)}") from error


def _version(file: str | Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    # The inode tells files apart that one relative path names from two working directories.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _versions(source: TimingsSource) -> Versions:
    """Of all that its timings are made from. A model on the Hub keeps the revision that was first found."""
    files: list[str | Path] = [*source.files()]
    if source.model:
        config = Path(source.model) if os.path.isfile(source.model) else Path(source.model, "config.json")
        files += [config, quantisation_file(config)]
    return tuple(map(_version, files))


@lru_cache(REMEMBERED)
def _is_readable(entry: str, versions: Versions) -> bool:
    try:
        FileSource.model_validate_json(entry).read()
    except InputError:
        return False
    return True


def _needed(keywords: Mapping[str, Any]) -> set[str]:
    """The shared keys that the entry cannot do without. Any other would only have a sweep fit its timings anew."""
    gpu, needed = keywords.get("gpu"), set[str]()
    if isinstance(gpu, str) and (not recognised_gpu(gpu) or keywords.get("peak_tflop_per_s")):
        needed.add("device_memory_gib")
    if keywords.get("log") is not None:
        needed.add("layout")
    is_fitted = keywords.get("log") is not None or keywords.get("prometheus") is not None
    if is_fitted and keywords.get("model") and (gpu or keywords.get("device_memory_gib")):
        needed |= HOSTING
    return needed


def split_source(keywords: Mapping[str, Any]) -> tuple[TimingsSource, dict[str, Any]]:
    """The entry of `timings` that the keywords describe, and those of them that are left for the cell."""
    own = (KEYS - SHARED) | _needed(keywords)
    source = _validated(
        {
            LOGGED.get(name, name): os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in keywords.items()
            if (name in own or name in LOGGED) and value is not None
        }
    )
    cell = {name: value for name, value in keywords.items() if name in SHARED or name not in {*KEYS, *LOGGED}}
    if isinstance(source, LearnedSource) and source.tensor_parallel > 1:
        # To a cell, the logged server is one replica on however many GPUs, and these have sized its cache already.
        cell = {
            name: value
            for name, value in cell.items()
            if name not in ("tensor_parallel", "device_memory_gib")
        }
    # Files that mix block sizes cannot be read without one, and those that state none cannot be read with one.
    may_select = isinstance(source, FileSource) and cell.get("block_size")
    if may_select and not _is_readable(source.model_dump_json(), _versions(source)):
        source = _validated(source.model_dump() | {"block_size": cell["block_size"]})
    return source, cell


def _from_files(source: FileSource) -> Timings:
    # These import scikit-learn, which a call on the catalog must not wait for.
    from inferlab.studies.predictor.in_one_process import gated
    from inferlab.studies.predictor.physics import Ceilings

    if source.model is None:
        raise InputError("A latency model from a path needs `model` to predict step times. Give model too.")
    shape, checkpoint = describe_model(source.model)
    imported, _ = source.read()
    with redirect_stderr(io.StringIO()):  # its progress bar
        timings = gated(
            imported.attention,
            imported.dense,
            shape,
            Ceilings.stated(source.peaks(), imported.is_16_bit),
            steps=imported.steps if len(imported.steps) else None,
            windowed=imported.windowed,
            doubts=imported.doubts,
        )
    return timings.timed_on(imported.device, imported.attention, checkpoint)._replace(
        name=Path(source.path).name
    )


def _from_log(source: LogSource) -> Timings:
    from inferlab.studies.calibration.fit import fit_requests
    from inferlab.timings.learned.tables import COSTS, FIT
    from inferlab.timings.learned.timings import LearnedTimings

    if not os.path.isfile(source.log):
        raise InputError(f"log: {source.log} does not exist, or is not a file.")
    shape, checkpoint = describe_model(name) if (name := source.described_model()) else (None, None)
    room_tokens = source.kv_tokens(checkpoint) if checkpoint else None
    fitted = fit_requests(source.read(), source.fitting(), None, room_tokens, source.speculates)
    fit = as_frame([fitted.fit | {"timings": Path(source.log).name}], FIT)
    return LearnedTimings.of(as_frame(fitted.costs, COSTS), fit, fitted.held_out).hosted(
        source, shape, checkpoint
    )


@lru_cache(1)  # its traffic is large
def _from_metrics(entry: str, versions: Versions) -> tuple[Timings, "FittedMetrics"]:
    from inferlab.prometheus.source import read_history
    from inferlab.studies.calibration.metrics.fit import fit_metrics
    from inferlab.timings.learned.tables import COSTS, FIT
    from inferlab.timings.learned.timings import LearnedTimings

    source = PrometheusSource.model_validate_json(entry)
    model = describe_model(name) if (name := source.described_model()) else None
    fitted = fit_metrics(read_history(source), source, source, model)
    fit = as_frame([fitted.fit | {"timings": "prometheus"}], FIT)
    timings = LearnedTimings.of(as_frame(fitted.costs, COSTS), fit)
    return timings.hosted(source, *(model or (None, None))), fitted


def rebuilt_traffic(source: PrometheusSource, needs_a_day: bool) -> pd.DataFrame:
    """The trace of a call that states none."""
    from inferlab.prometheus.source import read_history
    from inferlab.studies.calibration.metrics.traffic import rebuilt_day

    fitted = _from_metrics(source.model_dump_json(), _versions(source))[1]
    if not needs_a_day or fitted.fleet[0]["is_traffic_whole"]:
        return fitted.traffic
    return rebuilt_day(read_history(source), fitted.fleet[0]["traffic_burstiness"])


@lru_cache(REMEMBERED)
def _opened(entry: str, versions: Versions) -> Timings:
    match source := _SOURCE.validate_json(entry):
        case CatalogSource():
            return source.open_directly()
        case FileSource():
            return _from_files(source)
        case LogSource():
            return _from_log(source)
        case PrometheusSource():
            return _from_metrics(entry, versions)[0]
    raise InputError(
        f"A latency model from {source.origin} needs measurements, and a Python call takes none. Use a study folder, "
        "which stores its measurements: run `inferlab init`, add the entry to `timings` in config/config.yaml, and "
        "run `inferlab run`. Or give the server's request log as `log`."
    )


def open_timings(source: TimingsSource) -> Timings:
    """The same object as last time, unless a file has changed."""
    return _opened(source.model_dump_json(), _versions(source))
