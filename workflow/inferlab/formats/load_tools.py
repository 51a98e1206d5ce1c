"""The results of `vllm bench serve`, GuideLLM and AIPerf, as rows in inferlab's own columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.documents import MAX_BYTES, format_of, read_document
from inferlab.formats.json_records import JSON_FORMATS, first_line, first_value, json_values
from inferlab.formats.objects import json_lines
from inferlab.formats.parts import json_blocks
from inferlab.formats.request_parts import MAX_FILE_BYTES

Fields = dict[str, Any]
SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1}
BENCH_LISTS = ("start_times", "input_lens", "output_lens", "ttfts", "itls")
BENCH_TOTALS = {"mean_ttft_ms", "total_input_tokens", "request_throughput"}
SGLANG_KEYS = {"total_output_tokens_retokenized", "server_info", "sharegpt_output_len"}


def _require_requests(name: str, result: Fields) -> None:
    if not (lacking := [each for each in BENCH_LISTS if each not in result]):
        return
    if SGLANG_KEYS & result.keys() or str(result.get("backend")).startswith("sglang"):
        raise InputError(
            f"{name} is a result of SGLang's bench_serving, which does not save when each request was sent, so "
            "it is not known which ran together. Load the server with `vllm bench serve`, GuideLLM or AIPerf, "
            "or let inferlab probe it."
        )
    raise InputError(
        f"{name} lacks {lacking[0]}, so it has no times of single requests. Run `vllm bench serve` with "
        "--save-result --save-detailed, in a version that saves start_times, as 0.16 does."
    )


def _vllm_bench(path: Path, results: list[Fields]) -> Iterator[Fields]:
    """Each result that `--append-result` has added is a load."""
    for place, result in enumerate(results, 1):
        _require_requests(f"{path}, result {place}," if len(results) > 1 else str(path), result)
        shared = {"model": result.get("model_id")} | ({"load": f"run-{place}"} if len(results) > 1 else {})
        errors = result.get("errors") or [""] * len(result["ttfts"])
        for start, prompt, output, ttft, gaps, error in zip(
            *(result[name] for name in BENCH_LISTS), errors, strict=True
        ):
            lengths = {"prompt_tokens": prompt, "output_tokens": output}
            yield (
                shared
                | lengths
                | {"arrival_s": start, "ttft_s": ttft, "e2e_s": ttft + sum(gaps), "failure": error}
            )


def _guidellm_request(request: Fields, status: str) -> Fields:
    """Up to 0.3 its start has another name. Numbers from YAML are text."""
    row = {"arrival_s": request.get("request_start_time", request.get("start_time"))}
    if status == "errored":
        return row | {"failure": status}
    value = request.__getitem__ if status == "successful" else request.get
    ttft_ms = value("time_to_first_token_ms")
    return row | {
        "prompt_tokens": value("prompt_tokens"),
        "output_tokens": value("output_tokens"),
        "cached_tokens": request.get("cached_tokens"),
        "ttft_s": None if ttft_ms is None else float(ttft_ms) / 1e3,
        "e2e_s": value("request_latency"),
        "failure": None if status == "successful" else status,
    }


def _guidellm(path: Path, report: Fields) -> Iterator[Fields]:
    names = set[str]()
    for index, benchmark in enumerate(report["benchmarks"], 1):
        if "args" in benchmark and "config" not in benchmark:  # up to 0.3
            strategy = benchmark["args"]["strategy"]
            totals = benchmark.get("request_totals") or benchmark["run_stats"]["requests_made"]
        else:
            strategy, totals = (
                benchmark["config"]["strategy"],
                benchmark["scheduler_metrics"]["requests_made"],
            )
        level = strategy.get("rate") or strategy.get("streams")
        name = f"{strategy['type_']}-{float(level):.3g}" if level else strategy["type_"]
        names.add(name := f"{name}-{index}" if name in names else name)
        kept, made = len(benchmark["requests"]["successful"]), int(totals["successful"])
        if kept < 0.9 * made:  # warm-up and cool-down may be left out
            raise InputError(
                f"{path} keeps only {kept} of the {made} requests of {name}, so the load that "
                "they met is not known. Run GuideLLM without sampling its requests."
            )
        for status in ("successful", "errored", "incomplete"):
            for request in benchmark["requests"].get(status) or ():
                yield _guidellm_request(request, status) | {"load": name}


def _aiperf_request(record: Fields) -> Fields:
    metadata, metrics = record["metadata"], record["metrics"]
    row = {"arrival_s": metadata["request_start_ns"] / 1e9, "phase": metadata.get("benchmark_phase")}
    if record.get("error") or metadata.get("was_cancelled"):
        row["failure"] = "cancelled" if metadata.get("was_cancelled") else "failed"
        metrics = metrics or {}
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


def _yaml_document(path: Path) -> Any:
    try:
        return read_document(path)
    except InputError as error:
        raise InputError(f"{error} If it is GuideLLM's report, have GuideLLM write JSON.") from error


def _head(path: Path) -> Fields:
    """The object that the file starts with, or an empty one."""
    value = None
    if format_of(path) in JSON_FORMATS and first_line(path, MAX_FILE_BYTES).startswith("{"):
        value = first_value(path, MAX_FILE_BYTES)
    elif format_of(path) in (".yaml", ".yml") and not first_line(path, MAX_BYTES).startswith(("- ", "[")):
        value = _yaml_document(path)
    return value if isinstance(value, dict) else {}


def load_tool_rows(path: Path) -> Rows | None:
    """None for any other file."""
    head = _head(path)
    if "benchmarks" in head:
        return _rows(path, "GuideLLM", enumerate(_guidellm(path, head), 1), "request")
    if "ttfts" in head or ("completed" in head and BENCH_TOTALS & head.keys()):
        results = list(json_values(path, MAX_BYTES))
        return _rows(path, "vllm bench serve", enumerate(_vllm_bench(path, results), 1), "request")
    if isinstance(head.get("request_latency"), dict):
        raise InputError(f"{path} is AIPerf's summary. Its requests are in profile_export.jsonl.")
    if "metadata" in head and "metrics" in head:
        lines = (line for block in json_blocks(path) for line in json_lines(path, *block))
        return _rows(path, "AIPerf", ((number, _aiperf_request(record)) for number, record in lines), "line")
    return None
