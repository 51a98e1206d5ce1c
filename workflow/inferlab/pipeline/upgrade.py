"""Taking into the store every measurement that lies only at its documented path.

That is all of a folder of format 1, which had no store, and any table whose stored copy was lost. What is
known here of format 1 is frozen: it must not follow today's settings.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from inferlab.client.addresses import shown_url
from inferlab.pipeline.lookup import content_hash
from inferlab.records import outdated_report
from inferlab.records.key import Key, columns_sha256, inputs_key, settings_key
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import Stamp, canonical_json, is_empty
from inferlab.records.store import FOLDER, Measurement, Store
from inferlab.tasks.paths import MODELS

RESULTS = Path("results")
Tables = dict[str, tuple[Path, Stamp]]
"""Of one measurement, by their file names."""

_DECODING = {"decoding": {"layout": None}}
_GENERATING = {"generating": {"layout": None, "stop_early": True}}
_LATER_TRAFFIC = ("layout", "prompt_tokens", "output_tokens", "rate_per_s", "traffic_scale")
# Every rule of format 1 that measured, with the settings that its spec left out where they had these values.
LEFT_OUT: dict[str, dict[str, Any]] = {
    "fetch_model": {},
    "measure_attention": {"twin": 0, "budget_s": None},
    "measure_dense": {"twin": 0},
    "measure_steps": {"twin": 0},
    "measure_ceilings": {"twin": 0},
    "measure_trace": {"concurrency": None},
    "measure_case": {},
    "measure_speculation": _DECODING,
    "measure_agreement": _DECODING,
    "measure_under_load": _DECODING,
    "read_acceptance": {},
    "generate_answers": _GENERATING,
    "continue_sweep": _GENERATING,
    "measure_readout": {"twin": 0, "layout": None},
    "measure_generation": {"twin": 0, "loads": {"layout": None}},
    "probe_server": {},
    "confirm_peak": {"workload": {"prompt_scale": 1.0, "output_scale": 1.0} | dict.fromkeys(_LATER_TRAFFIC)},
}
SERVER = {"extra_body": {}, "headers": {}, "omit": [], "max_tokens_field": "max_tokens"}
LAYOUT = {"columns": {}, "skip_bad_chats": False} | dict.fromkeys(
    ("time_unit", "latency_unit", "date_order", "hash_block_tokens", "label_base")
)
IGNORED = {"measure_attention": ["gate_mape_pct"], "confirm_peak": ["timings", "configurations"]}
COUNTED_COLUMNS = {
    "measure_trace": (r"results/replay/[^/]+/trace\.parquet", "arrival_s prompt_tokens output_tokens"),
    "measure_case": (r"results/dissect/[^/]+/tokens\.parquet", "token_id"),
    "continue_sweep": (r"results/sampling/answers/.+", "setting prompt_id sample token_ids"),
    "confirm_peak": (r"results/timings/[^/]+/probes\.parquet", "arrival_s ttft_s e2e_s"),
}
ADVISING = re.compile(r"results/(timings/[^/]+/(costs|fit|probing)|replay/capacity/.+)\.parquet")
EMPTY_IF_NOTHING_RAN = {"confirm_peak": "sent_loads.parquet", "measure_case": "stages.parquet"}
_WINDOWS = {"batches": "bool", "left_out": "int64"}
ADDED_COLUMNS = {
    "attention_samples.parquet": {"window": "int64"},
    "dense_samples.parquet": {"experts_touched": "double", "drift_probe_ms": "double"},
    "steps_samples.parquet": {
        "experts_touched": "double",
        "drift_probe_ms": "double",
        "drift_ratio": "double",
    },
    "measured.parquet": {
        "cached_tokens": "int64",
        "prefix_span_tokens": "int64",
        "drift_probe_ms": "double",
        "attempts": "int64",
    },
    "requests.parquet": {"asked_prompt_tokens": "int64", "asked_output_tokens": "int64"},
    "load_costs.parquet": {"read_bytes": "int64"},
    "readout_windows.parquet": _WINDOWS,
    "generation_windows.parquet": _WINDOWS,
}
ADDED_TO_ANSWERS = {"place": "int64", "population": "string"}  # their files are named by the user


def _rule(stamp: Stamp) -> str:
    return str(stamp["rule"]).removesuffix("_named")


def _filled_in(stated: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    filled = defaults | stated
    for name, default in defaults.items():
        if isinstance(default, dict):
            filled[name] = _filled_in(filled[name], default)
    if filled.get("layout") is not None:
        filled["layout"] = LAYOUT | filled["layout"]
    return filled


def _input_stamp(stamp: Stamp, ending: str, memo: FileMemo) -> Stamp | None:
    """Of an input that is still the one that the table was made from."""
    for entry in stamp["inputs"]:
        if entry["path"].endswith(ending) and memo.sha256(entry["path"]) == entry["sha256"]:
            return memo.stamp(entry["path"])
    return None


def _spec_and_inputs(stamp: Stamp, memo: FileMemo) -> tuple[dict[str, Any], list[dict[str, str]]]:
    spec, inputs = _filled_in(stamp["spec"], LEFT_OUT[_rule(stamp)]), list(stamp["inputs"])
    spec.pop("server_name", None)
    if "server" in spec:
        spec["server"] = SERVER | spec["server"] | {"url": shown_url(spec["server"]["url"])}
    if _rule(stamp) == "confirm_peak" and (fit := _input_stamp(stamp, "/fit.parquet", memo)):
        spec |= {"objectives": spec["configurations"]["objectives"], "fitting": fit["spec"]["fitting"]}
        inputs += fit["inputs"]
    return spec, inputs


def _inputs_key(stamp: Stamp, inputs: list[dict[str, str]], memo: FileMemo) -> str:
    """An input that has changed since leaves its old hash, and so a key that nothing asks for."""
    pattern, columns = COUNTED_COLUMNS.get(_rule(stamp), ("", ""))
    files, rows, has_models = [], [], False
    for entry in inputs:
        path, is_unchanged = entry["path"], memo.sha256(entry["path"]) == entry["sha256"]
        if re.fullmatch(pattern, path):
            rows.append(
                memo.read(columns_sha256, path, *columns.split()) if is_unchanged else entry["sha256"]
            )
        elif path.startswith(MODELS):
            has_models = True
        elif not ADVISING.fullmatch(path):
            files.append(str(content_hash(path, memo)) if is_unchanged else entry["sha256"])
    return inputs_key(files, stamp["models"] if has_models else {}, rows)


def _in_format_2(tables: Tables, folders: dict[Key, list[Path]], memo: FileMemo) -> Tables:
    """The same files, with the stamps that they get. `folders` has those in which each key was seen."""
    stamp = max((stamp for _, stamp in tables.values()), key=lambda each: each["created"])
    rule, (spec, inputs) = _rule(stamp), _spec_and_inputs(stamp, memo)
    of_inputs, ignored = _inputs_key(stamp, inputs, memo), IGNORED.get(rule, [])
    key = Key(settings_key(rule, tables, spec, ignored), of_inputs)
    if "twin" in spec:
        alike, folder = folders.setdefault(key, []), next(iter(tables.values()))[0].parent
        if folder not in alike:
            alike.append(folder)
        spec["twin"] = alike.index(folder)
        key = Key(settings_key(rule, tables, spec, ignored), of_inputs)
    taken = datetime.fromisoformat(stamp["created"]).isoformat(timespec="microseconds")
    measurement = {"key": key._asdict(), "method": 1, "taken": taken, "run": None, "names": sorted(tables)}
    changes = {"format": 2, "rule": rule, "spec": spec, "measurement": measurement}
    return {name: (path, own | changes) for name, (path, own) in tables.items()}


def _write_with_added_columns(source: Path, target: Path, stamp: Stamp) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from inferlab.records.tables import write_table

    table = pq.ParquetFile(source).read().replace_schema_metadata(None)
    added = ADDED_TO_ANSWERS if stamp["rule"] == "generate_answers" else ADDED_COLUMNS.get(target.name, {})
    for name, kind in added.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table), kind))
    write_table(target, table.schema, table, stamp)


def _files() -> Iterator[tuple[Path, str]]:
    """Each with its table's file name. Format 1 held a table as `.NAME.previous` while it was repeated."""
    for folder in RESULTS.iterdir() if RESULTS.is_dir() else []:
        if folder.name not in (FOLDER, outdated_report.FOLDER):
            yield from ((path, path.name) for path in folder.glob("**/*.parquet"))
            yield from ((path, f"{path.stem[1:]}.parquet") for path in folder.glob("**/.*.previous"))


def _shown_measurements(memo: FileMemo) -> Iterator[Tables]:
    found = defaultdict[tuple[object, ...], Tables](dict)
    for path, name in sorted(_files(), key=lambda file: (len(file[0].parts), file[0])):
        stamp = memo.stamp(path)
        if stamp and stamp["format"] == 1 and _rule(stamp) == "confirm_peak":
            if name == "peak.parquet":  # an analysis today
                continue
            name = "sent_loads.parquet"
        if stamp and ("measurement" in stamp or (stamp["format"] == 1 and _rule(stamp) in LEFT_OUT)):
            job = [stamp.get(each) for each in ("rule", "wildcards", "spec", "inputs", "measurement")]
            found[path.parent, path.suffix, canonical_json(job)][name] = path, stamp
    yield from found.values()


def _adopt(tables: Tables, store: Store, write: Callable[[Path, Path, Stamp], object]) -> None:
    stamp = next(iter(tables.values()))[1]
    with store.scratch(stamp["rule"], Key(**stamp["measurement"]["key"])) as scratch:
        for name, (path, own) in tables.items():
            write(path, scratch / name, own)
        store.add(scratch)


def _known(store: Store, rule: str) -> list[Measurement]:
    """What the user has removed is not taken in again. What is damaged is."""
    return [
        *(each for each in store.recorded(rule) if not store.damaged_files(each.folder)),
        *store.removed(rule),
    ]


def _adopt_format_1(shown: Tables, store: Store, folders: dict[Key, list[Path]], memo: FileMemo) -> None:
    tables = _in_format_2(shown, folders, memo)
    stamp = next(iter(tables.values()))[1]
    telling = tables.get(EMPTY_IF_NOTHING_RAN.get(stamp["rule"], ""))
    if telling and memo.read(is_empty, telling[0]):
        return
    # Not by its key, which depends on other tables that a run has upgraded meanwhile.
    own = stamp["measurement"]["taken"], stamp["wildcards"], set(tables)
    if all((each.taken, each.wildcards, set(each.tables)) != own for each in _known(store, stamp["rule"])):
        _adopt(tables, store, _write_with_added_columns)


def upgrade(memo: FileMemo) -> None:
    """It only adds to the store, and changes no other file."""
    store, folders = Store(RESULTS, memo), dict[Key, list[Path]]()
    for tables in _shown_measurements(memo):
        stamp = next(iter(tables.values()))[1]
        if stamp["format"] == 1:
            _adopt_format_1(tables, store, folders, memo)
        elif sorted(tables) == stamp["measurement"]["names"] and not any(
            each.is_shown_by(stamp) for each in _known(store, stamp["rule"])
        ):
            _adopt(tables, store, lambda source, target, _: shutil.copyfile(source, target))
