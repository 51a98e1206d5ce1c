"""The layouts of traces and request logs, and what both read alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.formats.cells import Rows
from inferlab.formats.clock import TICKS_PER_S, Clock, unit_in_name
from inferlab.formats.frames import frame_table
from inferlab.formats.layouts import Kind, Layout, Table, to_state
from inferlab.formats.load_tools import load_tool_rows
from inferlab.formats.settings import FileLayout

MAX_REQUESTS, MAX_FRAME_REQUESTS = 5_000_000, 20_000_000
MOST_IMPOSSIBLE = 0.1
NEEDED = ("arrival", "prompt_tokens", "output_tokens")
LENGTHS = NEEDED[1:]


def _layout(name: str, *columns: str, **more: str) -> Layout:
    return Layout(name, dict(zip(NEEDED, columns, strict=True)) | more)


SECONDS = FileLayout(time_unit="s")
FIRST_TOKEN, LAST_TOKEN = {"first_token_at": "first_token_ts"}, {"last_token_at": "last_token_ts"}
MOONCAKE_NAMES = ("timestamp", "input_length", "output_length")
OWN = _layout("inferlab", "arrival_s", "prompt_tokens", "output_tokens")
BURSTGPT = replace(_layout("BurstGPT", "timestamp", "request_tokens", "response_tokens"), conventions=SECONDS)
REQUESTS = Kind(
    needed=NEEDED,
    layouts=(
        OWN,
        _layout("Azure", "timestamp", "contexttokens", "generatedtokens"),
        replace(
            _layout("Vidur", "arrived_at", "num_prefill_tokens", "num_decode_tokens"), conventions=SECONDS
        ),
        replace(
            _layout("Bailian", *MOONCAKE_NAMES, parent="parent_chat_id"),
            conventions=FileLayout(time_unit="s", hash_block_tokens=16),
            has_whole_times=False,
        ),
        replace(
            _layout("Mooncake", *MOONCAKE_NAMES), conventions=FileLayout(time_unit="ms"), has_whole_times=True
        ),
        BURSTGPT,
        # Its log's arrival_time is on another clock.
        *(
            replace(
                _layout("LLMServingSim's log", "queued_ts", "input_toks", "output_toks", **times),
                conventions=SECONDS,
            )
            for times in (FIRST_TOKEN | LAST_TOKEN, FIRST_TOKEN, LAST_TOKEN, {})
        ),
        _layout("LLMServingSim", "arrival_time_ns", "input_toks", "output_toks"),
        _layout("Dated", "timestamp", "prompt_tokens", "output_tokens"),
        _layout("OpenAI's usage", "timestamp", "prompt_tokens", "completion_tokens"),
    ),
    optional={
        # prefix_hashes, prefix_span_tokens and measured_* are those of a trace that inferlab has read.
        "hash_ids": ("hash_ids", "block_hash_ids", "prefix_hashes"),
        "hash_block_tokens": ("hash_block_tokens", "block_size", "prefix_span_tokens"),
        "cached_tokens": ("cached_tokens",),
        "session": ("session", "session_id", "conversation_id", "thread_id"),
        "id": ("chat_id",),
        "parent": (),
        "think": ("think_s", "think_ms", "think_time_s", "think_time_ms", "delay", "delay_s", "delay_ms"),
        "ttft": ("ttft_s", "measured_ttft_s"),
        "e2e": ("e2e_s", "measured_e2e_s"),
        "first_token_at": (),
        "last_token_at": (),
        "load": ("load",),
        "failure": ("failure",),
        "error": ("error",),
        "status": ("status", "status_code"),
        "success": ("success",),
        "model": ("model", "model_name"),
        "replica": ("replica", "pod", "pod_name", "instance", "server", "backend", "upstream_host"),
    },
    max_rows=MAX_REQUESTS,
)
LATENCIES = {"ttft": "first_token_at", "e2e": "last_token_at"}


def read_requests(source: Path | pd.DataFrame, stated: FileLayout | None) -> Table:
    """A load tool's results, or else a table."""
    if isinstance(source, pd.DataFrame):
        return frame_table(source, REQUESTS, stated or FileLayout(), MAX_FRAME_REQUESTS)
    if (rows := load_tool_rows(source)) is not None:
        return REQUESTS.table_of(rows, FileLayout())
    return REQUESTS.read(source, stated)


def constant(value: float, index: pd.Index) -> pd.Series:
    """One value that stands for all, so that the column takes no memory. It is read-only."""
    return pd.Series(np.broadcast_to(value, len(index)), index, copy=False)


def has_latency(table: Table, name: str) -> bool:
    return table.has(name) or table.has(LATENCIES[name])


def latency_column(table: Table, name: str) -> str:
    return table.column(name if table.has(name) or not table.has(LATENCIES[name]) else LATENCIES[name])


def latency_s(table: Table, name: str, clock: Clock, arrival_s: pd.Series) -> pd.Series:
    """Of `ttft` or `e2e`, which a file gives as a duration or as a moment. NaN where it is absent."""
    rows, column = table.rows, latency_column(table, name)
    if not has_latency(table, name):
        return constant(np.nan, arrival_s.index)
    if not table.has(name):
        return clock.seconds(present(rows, column), column).reindex(arrival_s.index) - arrival_s
    if rows.holds(column, "m"):
        return rows.frame[column] / pd.Timedelta(seconds=1)
    if not (unit := unit_in_name(column) or table.stated.latency_unit):
        problem = f"it has no unit. To give one, {to_state(rows.path, latency_unit='s or ms')}"
        raise rows.error(rows.frame.index[0], column, problem)
    return rows.numbers(column, required=False) / TICKS_PER_S[unit]


def present(rows: Rows, column: str) -> Rows:
    return rows.where(rows.filled(column))
