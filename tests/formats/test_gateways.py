"""Gateways' and tracers' exports, which need no mapping."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats import delimited, json_records
from inferlab.formats.request_logs import read_log
from inferlab.formats.settings import FileLayout
from inferlab.formats.trace_window import WindowReader
from inferlab.formats.traces import read_trace

COUNT, EPOCH_S, TTFT_S, E2E_S = 40, 1_780_000_000, 0.25, 0.75
EXPECTED = np.array([[place / 2, 1000 + place, 11, TTFT_S, E2E_S] for place in range(COUNT)])


def date(place, after_s=0.0):
    return datetime.fromtimestamp(EPOCH_S + place / 2 + after_s, UTC).isoformat()


def litellm(place, **more):
    return {
        "request_id": f"request-{place}",
        "call_type": "acompletion",
        "api_key": "0a1b",
        "prompt_tokens": 1000 + place,
        "completion_tokens": 11,
        "startTime": date(place),
        "endTime": date(place, E2E_S),
        "completionStartTime": date(place, TTFT_S),
        "model": "hosted_vllm/chat",
        "model_group": "assistant",
        "api_base": f"http://me:secret@10.0.0.{place % 2}:8000/secret/v1?key=secret",
        "metadata": {"usage_object": {"prompt_tokens_details": {"cached_tokens": 64}}},
        "cache_hit": "None",
        "session_id": f"made-up-{place}",
        "status": "success",
    } | more


def langfuse(place, **more):
    usage = {"input": 936 + place, "input_cached_tokens": 64, "output": 8, "output_reasoning_tokens": 3}
    return {
        "id": f"observation-{place}",
        "type": "GENERATION",
        "level": "DEFAULT",
        "start_time": date(place),
        "end_time": date(place, E2E_S),
        "completion_start_time": date(place, TTFT_S),
        "provided_model_name": "chat",
        "usage_details": usage | {"total": 1011 + place},
    } | more


def langfuse_api(place, **more):
    """With the older usage fields."""
    return {
        "type": "GENERATION",
        "startTime": date(place),
        "endTime": date(place, E2E_S),
        "completionStartTime": date(place, TTFT_S),
        "model": "chat",
        "usage": {"input": 1000 + place, "output": 11, "unit": "TOKENS"},
        "usageDetails": {"input": 1000 + place, "output": 11} if place % 2 else {},
    } | more


def envoy(place, **more):
    return {
        "start_time": date(place),
        "method": "POST",
        "x-envoy-origin-path": "/v1/chat/completions",
        "response_code": 200,
        "response_flags": "-",
        "duration": 750,
        "x-envoy-upstream-service-time": "250",
        "pod": f"gateway-{place % 3}",
        "upstream_host": f"10.0.0.{place % 2}:8000",
        "gen_ai.request.model": "chat",
        "gen_ai.usage.input_tokens": 1000 + place,
        "gen_ai.usage.output_tokens": 11,
    } | more


def span(place, **more):
    return {
        "name": "llm_request",
        "start_time": date(place),
        "status": {"status_code": "UNSET"},
        "attributes": {
            "gen_ai.usage.prompt_tokens": 1000 + place,
            "gen_ai.usage.completion_tokens": 11,
            "gen_ai.latency.time_to_first_token": TTFT_S,
            "gen_ai.latency.e2e": E2E_S,
        },
        "resource": {"attributes": {"k8s.pod.name": f"vllm-{place % 2}"}},
    } | more


def otlp(record):
    def pairs(fields):
        kinds = {int: ("intValue", str), float: ("doubleValue", float), str: ("stringValue", str)}
        return [
            {"key": key, "value": {kinds[type(value)][0]: kinds[type(value)][1](value)}}
            for key, value in fields.items()
        ]

    start_ns = round(datetime.fromisoformat(record["start_time"]).timestamp() * 10) * 10**8
    own = {
        "name": record["name"],
        "startTimeUnixNano": str(start_ns),
        "attributes": pairs(record["attributes"]),
    }
    resource = {"attributes": pairs(record["resource"]["attributes"])}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [own]}]}]}


def in_cells(records):
    cells = [
        {name: json.dumps(v) if isinstance(v, dict) else v for name, v in each.items()} for each in records
    ]
    return pd.DataFrame(cells, dtype=object)


def pages(records):
    return [
        {"data": records[start : start + 25], "total": len(records)} for start in range(0, len(records), 25)
    ]


WRITERS = {
    "rows.csv": lambda records: in_cells(records).to_csv(index=False),
    "lines.jsonl": lambda records: "\n".join(map(json.dumps, records)),
    "lines.json": lambda records: "\n".join(map(json.dumps, records)),
    "list.json": json.dumps,
    "page.json": lambda records: json.dumps({"data": records, "meta": {"totalItems": len(records)}}),
    "pages.json": lambda records: "".join(map(json.dumps, pages(records))),
    "console.log": lambda records: "\n".join(json.dumps(each, indent=4) for each in records),
    "otlp.jsonl": lambda records: "\n".join(json.dumps(otlp(each)) for each in records),
}
NO_TOKENS = {"gen_ai.usage.input_tokens": None, "gen_ai.usage.output_tokens": "-"}
OTHER_ROWS = {
    litellm: [
        {"call_type": "aembedding", "model": "e5", "completion_tokens": 0},
        {"cache_hit": "True"},
        {"api_key": "litellm-internal-health-check"},
    ],
    langfuse: [{"type": "SPAN"}, {"type": "EVENT", "usage_details": {}}, {"usage_details": {"input": 9}}],
    langfuse_api: [{"type": "SPAN"}, {"type": "TOOL"}, {"type": "EMBEDDING", "model": "e5"}],
    envoy: [
        {"method": "GET", "x-envoy-origin-path": "/v1/models"} | NO_TOKENS,
        {"x-envoy-origin-path": "/v1/embeddings", "gen_ai.usage.output_tokens": 0},
        {"x-envoy-origin-path": "/mcp", "response_code": 404} | NO_TOKENS,
    ],
    span: [{"name": "Load model", "attributes": {}}, {"name": "POST /v1/chat/completions"}, {"name": "chat"}],
}


def saved(tmp_path, records, name="lines.jsonl"):
    (path := tmp_path / name).write_text(WRITERS[name](records))
    return path


def served(export, **more):
    return [export(place, **more) for place in range(COUNT)]


@pytest.mark.parametrize(
    ("export", "name"),
    [
        *((export, name) for export in OTHER_ROWS for name in ("rows.csv", "lines.jsonl")),
        *((litellm, name) for name in ("list.json", "page.json", "pages.json")),
        (langfuse_api, "page.json"),
        (envoy, "lines.json"),
        (span, "console.log"),
        (span, "otlp.jsonl"),
    ],
)
def test_an_export_is_a_log_and_a_trace_without_what_is_no_generation(tmp_path, caplog, export, name):
    others = [export(-1 - place, **more) for place, more in enumerate(OTHER_ROWS[export])]
    path = saved(tmp_path, others + served(export), name)
    log, trace = read_log(path), read_trace(path)
    assert log["left_out"].dropna().tolist() == ["not_generated"] * 3
    offered = ["arrival_s", "prompt_tokens", "output_tokens"]
    assert log[[*offered, "ttft_s", "e2e_s"]][:COUNT].to_numpy() == pytest.approx(EXPECTED, abs=1e-5)
    assert trace[[*offered, "measured_ttft_s", "measured_e2e_s"]].to_numpy() == pytest.approx(
        EXPECTED, abs=1e-5
    )
    assert "left out: 3 that are not generation requests" in caplog.text and trace["session"].isna().all()
    assert trace["cached_tokens"].eq(64).all() == (export in (litellm, langfuse))
    window = WindowReader(path, None, FileLayout()).read((1, 2))
    assert window["prompt_tokens"].tolist() == [1002, 1003]


@pytest.mark.parametrize("export", OTHER_ROWS)
def test_an_export_may_be_a_dataframe(export):
    assert read_trace(pd.DataFrame(served(export)))["prompt_tokens"].tolist() == EXPECTED[:, 1].tolist()


@pytest.mark.parametrize("name", ["console.log", "lines.json", "list.json", "otlp.jsonl"])
def test_values_may_run_over_the_end_of_a_block(tmp_path, monkeypatch, name):
    monkeypatch.setattr(json_records, "BLOCK_CHARACTERS", 7)
    monkeypatch.setattr(json_records, "PART_RECORDS", 7)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 7)
    assert read_log(saved(tmp_path, served(span), name))["prompt_tokens"].tolist() == EXPECTED[:, 1].tolist()


def test_a_file_that_breaks_off_is_refused_at_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "BLOCK_CHARACTERS", 7)
    path = saved(tmp_path, served(envoy), "lines.json")
    path.write_text(path.read_text()[:-9])
    with pytest.raises(InputError, match=r"lines\.json cannot be parsed: .*line 40 "):
        read_log(path)


@pytest.mark.parametrize(
    ("records", "replicas"),
    [
        (served(litellm), {"10.0.0.0:8000", "10.0.0.1:8000"}),
        ([litellm(place, api_base="", model_id=f"m{place % 2}") for place in range(COUNT)], {"m0", "m1"}),
        (
            [litellm(place, api_base="http://vllm/v1", model_id=f"m{place % 2}") for place in range(COUNT)],
            set(),
        ),
        (served(envoy), {"10.0.0.0:8000", "10.0.0.1:8000"}),
        (served(envoy, upstream_host="10.96.0.7:80"), set()),
        (served(span), {"vllm-0", "vllm-1"}),
        (served(span, resource={"attributes": {"service.instance.id": "a"}}), {"a"}),
    ],
)
def test_replicas_are_servers_and_never_the_gateway_or_a_load_balancer(tmp_path, records, replicas):
    assert set(read_log(saved(tmp_path, records))["replica"].dropna()) == replicas


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 100, "input_cached_tokens": 900, "output": 11, "total": 1011},
        {"input": 60, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 40, "output": 11},
        {"input": 1000, "cache_read_input_tokens": 900, "output": 11, "total": 1011},
        {"input": 100, "input_cache_read": 900, "input_priority": 1000, "output": 1, "output_reasoning": 10},
        {"prompt_tokens": 1000, "completion_tokens": 11, "prompt_tokens_details": {"cached_tokens": 900}},
    ],
)
def test_langfuses_prompt_includes_what_was_cached(tmp_path, usage):
    path = saved(tmp_path, served(langfuse, usage_details=usage))
    by_hand = {
        "arrival": "start_time",
        "prompt_tokens": "usage_details.input",
        "output_tokens": "usage_details.output",
    }
    for stated in (None, FileLayout(columns=by_hand)):
        lengths = read_trace(path, stated=stated)[["prompt_tokens", "output_tokens", "cached_tokens"]]
        assert lengths.iloc[0].tolist() == [1000, 11, 900]


def test_a_mapping_keeps_what_is_known_of_the_export(tmp_path):
    path = saved(tmp_path, [*served(litellm, seen=7), litellm(-1, cache_hit=True, seen=7)])
    assert (
        read_trace(path, stated=FileLayout(columns={"output_tokens": "seen"}))["output_tokens"].tolist()
        == [7] * 40
    )


def test_answers_that_were_not_streamed_have_no_ttft(tmp_path):
    whole = [litellm(place, completionStartTime=date(place, E2E_S)) for place in range(COUNT, 3 * COUNT)]
    path = saved(tmp_path, served(litellm) + whole, "rows.csv")
    log = read_log(path)[COUNT:]
    assert (
        set(log["left_out"]) == {"unstreamed"} and log["ttft_s"].isna().all() and set(log["e2e_s"]) == {E2E_S}
    )
    assert read_trace(path)["measured_ttft_s"].count() == COUNT
    for records in (whole, served(langfuse, completion_start_time=None), served(envoy, duration=251)):
        with pytest.raises(InputError, match="no request was streamed"):
            read_log(saved(tmp_path, records))


def test_a_failure_under_the_gateways_name_is_demand_for_the_served_model(tmp_path):
    error = {"error_information": {"error_code": "429"}}
    failed = litellm(
        COUNT, model="assistant", call_type="", status="failure", metadata=error, completion_tokens=0
    )
    cut = litellm(COUNT + 1, metadata={"error_information": {"error_code": "499"}})
    other = litellm(COUNT + 2, model="large", model_group="expert")
    log = read_log(saved(tmp_path, [*served(litellm), failed, cut, other]), model="org/chat")
    assert len(log) == COUNT + 2 and log["left_out"].dropna().tolist() == ["failed", "aborted"]


def test_answers_without_counts_are_counted_if_few_and_refused_if_many(tmp_path, caplog):
    path = saved(tmp_path, [*served(envoy), envoy(COUNT, **NO_TOKENS)])
    assert read_log(path)["left_out"].dropna().tolist() == ["impossible"]
    assert len(read_trace(path)) == COUNT and "1 without token counts" in caplog.text
    path = saved(tmp_path, served(envoy) + served(envoy, **NO_TOKENS))
    for read in (read_log, read_trace):
        with pytest.raises(InputError, match=r"line 41, gen_ai\.usage\.input_tokens: .*include_usage"):
            read(path)


def test_envoys_time_to_the_headers_is_not_passed_off_as_a_ttft(tmp_path):
    path = saved(tmp_path, served(envoy, **{"x-envoy-upstream-service-time": "4"}))
    with pytest.raises(InputError, match="not the TTFT but the time to the response's headers"):
        read_log(path)
    assert read_trace(path)["measured_ttft_s"].isna().all()


def test_pages_that_overlap_or_are_missing(tmp_path, caplog):
    records = served(litellm)
    (path := tmp_path / "pages.json").write_text(
        json.dumps([{"data": records[:30], "total": 500}, {"data": records[25:], "total": 500}])
    )
    assert len(read_trace(path)) == COUNT and "holds 45 of the 500 rows" in caplog.text


def test_litellms_columns_in_snake_case(tmp_path):
    names = {"startTime": "Start time", "endTime": "end_time", "completionStartTime": "completion_start_time"}
    in_cells(served(litellm)).rename(columns=names).to_csv(path := tmp_path / "rows.csv")
    assert set(read_log(path)["ttft_s"]) == {TTFT_S}


def test_spans_of_two_services_are_two_models(tmp_path):
    records = [span(place, resource={"attributes": {"service.name": "ab"[place % 2]}}) for place in range(80)]
    with pytest.raises(InputError, match="2 models"):
        read_log(path := saved(tmp_path, records))
    assert len(read_log(path, stated=FileLayout(model="b"))) == 40
