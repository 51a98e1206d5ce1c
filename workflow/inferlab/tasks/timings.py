"""The part of a task that prices steps: its timings, its drafter and its trace."""

from functools import cache
from typing import TYPE_CHECKING

from inferlab.architecture.model_files import installed_catalog
from inferlab.formats.timing_files import timing_files
from inferlab.scenario.settings import Serving, Speculation
from inferlab.tasks.paths import model_table, tables_in, timings_tables
from inferlab.tasks.task import Task, users_file

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.studies.predictor.settings import TimingsSource
    from inferlab.timings.catalog.timings import CatalogTimings


def catalog_release() -> dict[str, str | None]:
    catalog = installed_catalog()
    return {"catalog": catalog.release if catalog else None}


def shape_table(config: "Config", timings: str) -> dict[str, str]:
    model = config.model_of_timings(timings)
    return {"shape": model_table(model, "shape")} if model else {}


def _sizing_table(config: "Config", timings: str) -> dict[str, str]:
    return {"timed_sizing": model_table(str(config.model_of_timings(timings)), "sizing")}


def priced_tables(config: "Config", timings: str) -> dict[str, str]:
    if config.is_learned(timings):
        own = timings_tables(config, timings, "costs", "fit")
    elif config.is_catalog(timings):
        own = timings_tables(config, timings, "catalog") | _sizing_table(config, timings)
    else:
        own = tables_in(f"predictor/{timings}", "cost_model") | tables_in("predictor", "gate", "gate_parts")
    return shape_table(config, timings) | own


@cache
def _files_name_a_gpu(path: str) -> bool:
    from inferlab.architecture.gpus import recognised_gpu
    from inferlab.formats.timing_origin import read_origin

    return bool(recognised_gpu(read_origin(timing_files(path)).device or ""))


def may_name_a_gpu(config: "Config", timings: str) -> bool:
    """A profile's device is not known until it has run."""
    if timings not in config.timings:
        return config.all_profiles()[timings].device != "cpu"
    source = config.timings[timings]
    return bool(source.gpu or (source.path and _files_name_a_gpu(source.path)))


def drafter_tables(speculation: Speculation | None) -> dict[str, str]:
    tables: dict[str, str] = {}
    if speculation and speculation.draft:
        tables |= {f"draft_{table}": model_table(speculation.draft, table) for table in ("shape", "sizing")}
    if speculation and speculation.server:
        tables |= tables_in(f"speculative/servers/{speculation.server}", "acceptance")
    elif speculation and speculation.is_studied():
        tables["acceptance"] = "results/speculative/by_request.parquet"
    return tables


def basis_tables(
    config: "Config", timings: str, serving: Serving, is_measured: bool = False
) -> dict[str, str]:
    tables = priced_tables(config, timings) | drafter_tables(serving.speculation)
    # The embedded engine has the blocks that a measured cell states, whatever the GPU's memory.
    is_sized = not serving.kv_blocks and not is_measured
    if is_sized and (serving.device_memory_gib or may_name_a_gpu(config, timings)):
        tables |= _sizing_table(config, timings)
    return tables


def trace_file(trace: str | None, setting: str) -> Task:
    return users_file("file", trace, f"{setting}.trace") if trace else Task()


def check_draft(speculation: Speculation | None, target: str | None) -> None:
    if speculation and speculation.draft:
        from inferlab.architecture.described import describe_model
        from inferlab.scenario.drafter import require_same_vocabulary

        draft_shape, _ = describe_model(speculation.draft)
        if target:
            require_same_vocabulary(describe_model(target)[0], draft_shape, speculation.draft)


def _read_degrees(source: "TimingsSource") -> set[int]:
    from inferlab.formats.timing_origin import read_origin, require_model
    from inferlab.formats.timings import read_timings

    files, shape = timing_files(str(source.path)), None
    if source.model:
        from inferlab.architecture.described import shape_at
        from inferlab.architecture.hub import model_folder

        shape = shape_at(model_folder(source.model, "config"))
        require_model(read_origin(files), source.model, shape)
    return set(read_timings(files, shape, source.selection()).attention["tp"].tolist())


def _open_catalog(source: "TimingsSource") -> "CatalogTimings":
    from inferlab.architecture.described import describe_model
    from inferlab.timings.catalog.files import require_catalog
    from inferlab.timings.catalog.timings import CatalogTimings

    shape, sizing = describe_model(str(source.model))
    if (gpu := source.catalog().device()).is_listed:
        require_catalog()
    return CatalogTimings(gpu.name, shape, source.applied_to(sizing), gpu)


# By the entry's JSON: many cells may ask about the same timings.
_DEGREES: dict[str, set[int]] = {}
_CATALOGS: dict[str, "CatalogTimings"] = {}


def timed_degrees(config: "Config", name: str) -> set[int]:
    """Of tensor parallelism. Files that cannot be read are refused."""
    if name not in config.timings:
        return set(config.all_profiles()[name].tensor_parallel)
    if (entry := config.timings[name].model_dump_json()) not in _DEGREES:
        _DEGREES[entry] = _read_degrees(config.timings[name])
    return _DEGREES[entry]


def catalog_timings(config: "Config", name: str) -> "CatalogTimings":
    if (entry := config.timings[name].model_dump_json()) not in _CATALOGS:
        _CATALOGS[entry] = _open_catalog(config.timings[name])
    return _CATALOGS[entry]
