"""The results of `vllm bench serve`, GuideLLM and AIPerf, as rows in inferlab's own columns."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.documents import format_of, open_text, read_document
from inferlab.formats.objects import json_lines
from inferlab.formats.parts import JSON_LINES, json_blocks

Fields = dict[str, Any]
SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1}
BENCH_LISTS = ("start_times", "input_lens", "output_lens", "ttfts", "itls")


def _vllm_bench(path: Path, result: Fields) -> Iterator[tuple[int, Fields]]:
    if lacking := [name for name in BENCH_LISTS if name not in result]:
        raise InputError(
            f"{path} lacks {lacking[0]}, so it has no times of single requests. Run `vllm bench serve` with "
            "--save-result --save-detailed, in a version that saves start_times, as 0.16 does."
        )
    errors = result.get("errors") or [""] * len(result["ttfts"])
    requests = zip(*(result[name] for name in BENCH_LISTS), errors, strict=True)
    for number, (start, prompt, output, ttft, gaps, error) in enumerate(requests, 1):
        lengths = {"prompt_tokens": prompt, "output_tokens": output}
        yield (
            number,
            lengths | {"arrival_s": start, "ttft_s": ttft, "e2e_s": ttft + sum(gaps), "failure": error},
        )


def _guidellm_request(request: Fields, status: str) -> Fields:
    if status != "successful":
        return {"arrival_s": request.get("request_start_time"), "failure": status}
    ttft_ms = request["time_to_first_token_ms"]
    return {
        "arrival_s": request["request_start_time"],
        "prompt_tokens": request["prompt_tokens"],
        "output_tokens": request["output_tokens"],
        "cached_tokens": request.get("cached_tokens"),
        "ttft_s": None if ttft_ms is None else ttft_ms / 1e3,
        "e2e_s": request["request_latency"],
    }


def _guidellm(path: Path, report: Fields) -> Iterator[tuple[int, Fields]]:
    number, names = 0, set[str]()
    for index, benchmark in enumerate(report["benchmarks"], 1):
        strategy = benchmark["config"]["strategy"]
        level = strategy.get("rate") or strategy.get("streams")
        name = f"{strategy['type_']}-{level:.3g}" if level else strategy["type_"]
        names.add(name := f"{name}-{index}" if name in names else name)
        kept, made = len(benchmark["requests"]["successful"]), benchmark["scheduler_metrics"]["requests_made"]
        if kept < 0.9 * made["successful"]:  # warm-up and cool-down may be left out
            raise InputError(
                f"{path} keeps only {kept} of the {made['successful']} requests of {name}, so the load that "
                "they met is not known. Run GuideLLM without sampling its requests."
            )
        for status in ("successful", "errored", "incomplete"):
            for request in benchmark["requests"].get(status) or ():
                number += 1
                yield number, _guidellm_request(request, status) | {"load": name}


def _aiperf_request(record: Fields) -> Fields:
    metadata, metrics = record["metadata"], record["metrics"]
    row = {"arrival_s": metadata["request_start_ns"] / 1e9}
    if record.get("error") or metadata.get("was_cancelled"):
        return row | {"failure": "failed"}
    for name, tag in (("ttft_s", "time_to_first_token"), ("e2e_s", "request_latency")):
        row[name] = metrics[tag]["value"] * SECONDS[metrics[tag]["unit"]] if tag in metrics else None
    for name, tags in (
        ("prompt_tokens", ("usage_prompt_tokens", "input_sequence_length")),
        ("output_tokens", ("usage_completion_tokens", "output_sequence_length")),
        ("cached_tokens", ("usage_prompt_cache_read_tokens",)),
    ):
        row[name] = next((metrics[tag]["value"] for tag in tags if tag in metrics), None)
    return row


def _rows(path: Path, tool: str, requests: Iterator[tuple[int, Fields]], unit: str) -> Rows:
    found: dict[int, Fields] = {}
    try:
        for number, fields in requests:
            found[number] = fields
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        where = f"{unit} {max(found, default=0) + 1}"
        raise InputError(f"{path}, {where}: it is not as {tool} writes it ({error!r:.100}).") from error
    if not found:
        raise InputError(f"{path} has no requests.")
    return Rows(path, pd.DataFrame(list(found.values()), index=list(found), dtype=object), unit)


def _is_aiperf(record: Any) -> bool:
    return isinstance(record, dict) and "metadata" in record and "metrics" in record


def _is_an_object(path: Path) -> bool:
    with open_text(path) as stream:
        return stream.read(4096).lstrip().startswith("{")


def load_tool_rows(path: Path) -> Rows | None:
    """None for any other file."""
    if format_of(path) == ".json" and _is_an_object(path):
        document = read_document(path)
        if "benchmarks" in document:
            return _rows(path, "GuideLLM", _guidellm(path, document), "request")
        if "completed" in document or "ttfts" in document:
            return _rows(path, "vllm bench serve", _vllm_bench(path, document), "request")
        if "request_latency" in document:
            raise InputError(f"{path} is AIPerf's summary. Its requests are in profile_export.jsonl.")
    if format_of(path) in JSON_LINES:
        with closing(json_blocks(path, sys.maxsize)) as blocks:
            _, first = next((line for block in blocks for line in json_lines(path, *block)), (0, None))
        if _is_aiperf(first):
            lines = (line for block in json_blocks(path) for line in json_lines(path, *block))
            return _rows(
                path, "AIPerf", ((number, _aiperf_request(record)) for number, record in lines), "line"
            )
    return None
