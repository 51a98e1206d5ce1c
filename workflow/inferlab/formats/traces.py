"""Traffic traces: when each request arrived, how long it was and, if known, how long it took."""

import re
import warnings
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.load_tools import read_requests
from inferlab.formats.outcomes import failed_rows
from inferlab.records.schema import FLOAT, INT, INTS, columns, nullable

TRACE = columns(
    arrival_s=FLOAT,
    prompt_tokens=INT,
    output_tokens=INT,
    prefix_hashes=nullable(INTS),
    measured_ttft_s=nullable(FLOAT),
    measured_e2e_s=nullable(FLOAT),
    cached_tokens=nullable(INT),  # of the prompt, which the server found in its prefix cache
)
MAX_REQUESTS = 5_000_000
MOST_IMPOSSIBLE = 0.1


class Layout(NamedTuple):
    arrival: str
    prompt: str
    output: str
    seconds_per_unit: float = 1


AZURE = Layout("timestamp", "contexttokens", "generatedtokens")
VIDUR = Layout("arrived_at", "num_prefill_tokens", "num_decode_tokens")
MOONCAKE = Layout("timestamp", "input_length", "output_length", 1e-3)
VLLM_LOG = Layout("queued_ts", "input_toks", "output_toks")  # its arrival_time is on another clock
OWN = Layout("arrival_s", "prompt_tokens", "output_tokens")
LAYOUTS = (OWN, AZURE, VIDUR, MOONCAKE, VLLM_LOG)


def read_trace(path: str | Path, load: str | None = None) -> pd.DataFrame:
    """Sorted by arrival, from 0. `load` picks one load out of a file that holds several."""
    rows = _one_load(read_requests(path, [layout[:3] for layout in LAYOUTS]), load)
    if len(rows) > MAX_REQUESTS:
        raise InputError(f"{path} has {len(rows)} requests, and the limit is {MAX_REQUESTS}.")
    layout = next(layout for layout in LAYOUTS if rows.has(*layout[:3]))
    arrival = _seconds_of_dates(rows, layout.arrival) if layout is AZURE else rows.numbers(layout.arrival)
    trace = pd.DataFrame(
        {
            "arrival_s": (arrival - arrival.min()) * layout.seconds_per_unit,
            "prompt_tokens": rows.counts(layout.prompt),
            "output_tokens": rows.counts(layout.output),
            "prefix_hashes": _prefix_hashes(rows) if rows.has("hash_ids") else None,
        }
    )
    names, since = (
        (("first_token_ts", "last_token_ts"), arrival) if layout is VLLM_LOG else (("ttft_s", "e2e_s"), 0)
    )
    ttft, e2e = (rows.numbers(name, required=False) - since for name in names)
    if (
        is_impossible := (ttft < 0) | (e2e < ttft)
    ).mean() <= MOST_IMPOSSIBLE:  # they are traffic all the same
        ttft, e2e = ttft.mask(is_impossible), e2e.mask(is_impossible)
    rows.refuse(ttft < 0, names[0], "is before the request's arrival")
    rows.refuse(e2e < ttft, names[1], "is before the request's first token")
    cached = rows.numbers("cached_tokens", required=False, whole=True)
    rows.refuse((cached < 0) | (cached % 1 > 0), "cached_tokens", "is not a count of tokens")
    trace = trace.assign(measured_ttft_s=ttft, measured_e2e_s=e2e, cached_tokens=cached)
    return trace.sort_values("arrival_s", kind="stable", ignore_index=True)


def _one_load(rows: Rows, load: str | None) -> Rows:
    loads = rows.text("load")
    if (load is None and loads.nunique() > 1) or (load is not None and load not in set(loads)):
        raise InputError(
            f"{rows.path} holds the loads {sorted(set(loads) - {''})}. Name one of them with `load`."
        )
    # A request that failed has no lengths.
    chosen = rows.where(((loads == load) | (load is None)) & ~failed_rows(rows))
    if not len(chosen):
        raise InputError(f"{rows.path} has no request that succeeded.")
    return chosen


def _prefix_hashes(rows: Rows) -> pd.Series:
    texts = rows.lists("hash_ids").map(lambda ids: [str(each).removesuffix(".0") for each in ids])
    is_valid = texts.map(
        lambda ids: all(re.fullmatch(r"-?\d{1,19}", each) and abs(int(each)) < 2**63 for each in ids)
    )
    rows.refuse(~is_valid, "hash_ids", "is not a list of whole numbers")
    return texts.map(lambda ids: list(map(int, ids)))


def _seconds_of_dates(rows: Rows, name: str) -> pd.Series:
    text = rows.text(name, required=True).astype("str").str.replace(r"(:\d\d),(\d+)", r"\1.\2", regex=True)
    rows.refuse(~text.str.contains(r"\d:\d\d:\d\d"), name, "is not a date and a time with seconds")
    readings = [pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")]
    if readings[0].isna().any():
        readings = [_spelled_dates(text, dayfirst) for dayfirst in (False, True)]
    rows.refuse(readings[0].isna() & readings[-1].isna(), name, "is not a date")
    seconds = [(dates - dates.min()).dt.total_seconds() for dates in readings if dates.notna().all()]
    if not seconds:
        rows.refuse(readings[0].isna(), name, "has the day first, and other rows have the month first")
    # Only gaps matter, so the two readings differ only in a trace that runs past midnight.
    rows.refuse(
        seconds[0] != seconds[-1], name, "could have the day or the month first; write it as 2024-01-31"
    )
    return seconds[0]


def _spelled_dates(text: pd.Series, dayfirst: bool) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(text, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
    # Asked for an order that a date cannot have, pandas takes the other.
    leading = text.map(
        lambda date: int(found[1]) if (found := re.match(r"(\d\d?)[./-]\d\d?[./-]", date)) else 0
    )
    local = pd.to_datetime(
        text.str.split(r"[ T]", n=1).str[0], format="mixed", dayfirst=dayfirst, errors="coerce"
    )
    return dates.where((leading == 0) | (leading == (local.dt.day if dayfirst else local.dt.month)))
