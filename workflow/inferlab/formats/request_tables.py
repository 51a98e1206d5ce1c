"""The layouts of traces and request logs, and what both read alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.formats.cells import Rows
from inferlab.formats.frames import frame_table
from inferlab.formats.gateways import EXPORTS, NEEDED
from inferlab.formats.layouts import Kind, Layout, Table, to_state
from inferlab.formats.load_tools import load_tool_rows
from inferlab.formats.request_parts import request_parts
from inferlab.formats.rows import TooManyRowsError, joined
from inferlab.formats.settings import FileLayout

MAX_REQUESTS, MAX_FRAME_REQUESTS = 5_000_000, 20_000_000
MOST_IMPOSSIBLE = 0.1
LENGTHS = NEEDED[1:]


def _layout(name: str, *columns: str, **more: str) -> Layout:
    return Layout(name, dict(zip(NEEDED, columns, strict=True)) | more)


def _in_units(*stems: str) -> tuple[str, ...]:
    spellings = ("{}_{}", "{}_({})", "{}({})", "{}_[{}]")
    return tuple(
        each.format(stem, unit) for stem in stems for unit in ("s", "ms", "us", "ns") for each in spellings
    )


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
        _layout("Dated", "timestamp", "input_tokens", "output_tokens"),
        _layout("In milliseconds", "arrival_ms", "prompt_tokens", "output_tokens"),
        *EXPORTS,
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
        "ttft": _in_units("ttft", "measured_ttft", "time_to_first_token"),
        "e2e": (
            *_in_units("e2e", "measured_e2e", "e2e_latency", "request_latency", "latency"),
            "duration_ms",
        ),
        "first_token_at": (),
        "last_token_at": (),
        "load": ("load",),
        "failure": ("failure",),
        "error": ("error",),
        "status": ("status", "status_code"),
        "success": ("success",),
        "finish_reason": ("finish_reason",),
        "stream": ("stream", "streamed", "streaming"),
        "operation": ("call_type", "operation", "endpoint", "path", "route", "url"),
        "method": ("method", "http_method"),
        "phase": ("phase", "benchmark_phase"),
        "cache_hit": (),  # of a gateway's cache of answers. Elsewhere that name may mean the prefix cache
        "model": ("model", "model_name"),
        "replica": (
            *("replica", "replica_id", "replica_name", "pod", "pod_name", "k8s.pod.name", "upstream_host"),
            *(
                "upstream_addr",
                "upstream",
                "backend",
                "api_base",
                "instance",
                "instance_id",
                "server",
                "server_id",
            ),
        ),
    },
    max_rows=MAX_REQUESTS,
)


def _with_sums(table: Table) -> Table:
    """A length that is mapped to a list of columns is their sum."""
    for name in LENGTHS:
        if not isinstance(paths := table.layout.columns[name], str):
            rows, column = table.rows, " + ".join(paths)
            terms = pd.concat([rows.numbers(path, required=False, whole=True) for path in paths], axis=1)
            frame = rows.frame.assign(**{column: terms.sum(axis=1, min_count=1)})
            layout = replace(table.layout, columns={**table.layout.columns, name: column})
            table = Table(replace(rows, frame=frame), layout, table.stated)
    return table


def with_other_rows(table: Table, rows: Rows) -> Table:
    """Of the same file, in which a field may first appear late."""
    return _with_sums(REQUESTS.with_optional(table.with_rows(rows)))


def of_load_tool(stated: FileLayout) -> FileLayout:
    """Its rows are in inferlab's own columns and units, so only the choice of a model applies."""
    unread = {name: None for name, own in stated.columns.items() if name == "model" and not own}
    return FileLayout(model=stated.model, columns=dict(unread))


def _file_rows(path: Path, stated: FileLayout) -> Rows:
    parts, count = [], 0
    for part in request_parts(path, REQUESTS, stated):
        parts.append(part.rows())
        if (count := count + len(parts[-1])) > MAX_REQUESTS:
            raise TooManyRowsError(path, MAX_REQUESTS)
    return joined(path, parts)


def read_requests(source: Path | pd.DataFrame, stated: FileLayout | None) -> Table:
    """A load tool's results, or else a table."""
    stated = stated or FileLayout()
    if isinstance(source, pd.DataFrame):
        return _with_sums(frame_table(source, REQUESTS, stated, MAX_FRAME_REQUESTS))
    if (rows := load_tool_rows(source)) is not None:
        return REQUESTS.table_of(rows, of_load_tool(stated))
    return _with_sums(REQUESTS.table_of(_file_rows(source, stated), stated))


def tokens(table: Table, name: str) -> pd.Series:
    """NaN where it is absent."""
    if not table.rows.has(column := table.column(name)):
        return constant(np.nan, table.rows.frame.index)
    return table.rows.numbers(column, required=False, whole=True)


def require_cached_within_prompts(table: Table, prompts: pd.Series, cached: pd.Series) -> None:
    """Some APIs count the cached tokens beside the prompt's, and not among them."""
    if (is_beyond := (cached > prompts) & (prompts > 0)).sum() > MOST_IMPOSSIBLE * (cached > 0).sum():
        both = [table.column("prompt_tokens"), table.column("cached_tokens")]
        problem = (
            f"is more than the prompt's tokens. If {both[0]} leaves out the cached ones, "
            f"{to_state(table.rows.path, columns={'prompt_tokens': both, 'cached_tokens': both[1]})}"
        )
        table.rows.refuse(is_beyond, both[1], problem)


def constant(value: float, index: pd.Index) -> pd.Series:
    """One value that stands for all, so that the column takes no memory. It is read-only."""
    return pd.Series(np.broadcast_to(value, len(index)), index, copy=False)


def present(rows: Rows, column: str) -> Rows:
    return rows.where(rows.filled(column))
