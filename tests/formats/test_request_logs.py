import json

import numpy as np
import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats.request_logs import read_log, trace_of_log
from inferlab.formats.traces import read_trace

COUNT = 100
PLACES = np.arange(COUNT)
CLEAN = pd.DataFrame(
    {
        "arrival_s": 0.5 * PLACES,
        "prompt_tokens": 100 + PLACES,
        "output_tokens": 11,
        "ttft_s": 0.25,
        "e2e_s": 0.75,
    }
)
EPOCH_S = 1_700_000_000


def saved(tmp_path, table):
    table.to_csv(path := tmp_path / "log.csv", index=False)
    return path


def vllm_bench(rows):
    columns = {"input_lens": "prompt_tokens", "output_lens": "output_tokens", "ttfts": "ttft_s"}
    result = {theirs: [row[ours] for row in rows] + [0] for theirs, ours in columns.items()}
    result |= {
        "start_times": [7 + row["arrival_s"] for row in rows] + [99],
        "errors": [""] * COUNT + ["refused"],
    }
    return "result.json", json.dumps(result | {"completed": COUNT, "itls": [[0.05] * 10] * COUNT + [[]]})


def guidellm(rows):
    successful = [
        {
            "request_start_time": EPOCH_S + row["arrival_s"],
            "time_to_first_token_ms": 250,
            "request_latency": 0.75,
        }
        | {name: row[name] for name in ("prompt_tokens", "output_tokens")}
        for row in rows
    ]
    benchmark = {
        "config": {"strategy": {"type_": "constant", "rate": 2.0001}},
        "scheduler_metrics": {"requests_made": {"successful": COUNT}},
        "requests": {"successful": successful, "errored": [{"request_start_time": EPOCH_S + 99}]},
    }
    return "benchmarks.json", json.dumps({"benchmarks": [benchmark]})


def aiperf(rows):
    lines = [
        {
            "metadata": {"request_start_ns": int((EPOCH_S + row["arrival_s"]) * 10) * 10**8},
            "metrics": {
                "time_to_first_token": {"value": 250, "unit": "ms"},
                "request_latency": {"value": 750_000_000, "unit": "ns"},
                "input_sequence_length": {"value": row["prompt_tokens"], "unit": "tokens"},
                "output_sequence_length": {"value": row["output_tokens"], "unit": "tokens"},
            },
            "error": None,
        }
        for row in rows
    ]
    lines.append(
        {"metadata": {"request_start_ns": (EPOCH_S + 99) * 10**9}, "metrics": {}, "error": {"code": 500}}
    )
    return "profile_export.jsonl", "\n".join(map(json.dumps, lines))


@pytest.mark.parametrize("tool", [vllm_bench, guidellm, aiperf])
def test_a_load_tools_results_are_a_log_and_a_trace(tmp_path, tool):
    name, text = tool(CLEAN.to_dict("records"))
    (path := tmp_path / name).write_text(text)
    log = read_log(path)
    assert log["left_out"].dropna().tolist() == ["failed"]
    assert log[list(CLEAN)][:COUNT].to_numpy() == pytest.approx(CLEAN.to_numpy(), abs=1e-5)
    pd.testing.assert_frame_equal(read_trace(path), trace_of_log(path, None)[:COUNT])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"completed": 5, "mean_ttft_ms": 3}, "--save-detailed"),
        ({"request_latency": {"avg": 3}}, "profile_export.jsonl"),
        ({"benchmarks": [{"config": {}}]}, "request 1: it is not as GuideLLM writes it"),
        (json.loads(guidellm(CLEAN.to_dict("records")[:40])[1]), "keeps only 40 of the 100 requests"),
    ],
)
def test_results_without_every_request_say_how_to_get_them(tmp_path, document, message):
    (path := tmp_path / "results.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_log(path)


def test_a_few_impossible_or_failed_rows_are_marked_and_the_rest_are_kept(tmp_path):
    table = CLEAN.astype(float)
    for row, name, value in [
        (3, "ttft_s", -1),
        (9, "e2e_s", 0.1),
        (20, "output_tokens", 0),
        (30, "output_tokens", 9e3),
    ]:
        table.loc[row, name] = value
    table.loc[40:59, ["output_tokens", "ttft_s", "e2e_s"]] = np.nan
    table.loc[70, "e2e_s"] = 20  # a stall, which did happen
    log = read_log(saved(tmp_path, table.sample(frac=1, random_state=0)))
    assert log.index[log["left_out"] == "impossible"].tolist() == [3, 9, 20, 30]
    assert (log["left_out"] == "failed").sum() == 20
    trace = trace_of_log(tmp_path / "log.csv", None)
    assert len(trace) == 99 and trace["measured_e2e_s"].count() == 76  # all but the answer of no tokens
    assert trace.loc[39:58, ["prompt_tokens", "output_tokens"]].to_numpy().tolist() == [
        [n, 11] for n in range(140, 160)
    ]


def in_ms(*names, rows=slice(None)):
    table = CLEAN.copy()
    table.loc[rows, list(names)] *= 1000
    return table


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CLEAN.drop(columns="ttft_s"), "lacks the column ttft_s"),
        (CLEAN.assign(ttft_s=None, e2e_s=None), "line 2, ttft_s: no request has latencies"),
        (CLEAN.assign(ttft_s=None), "line 2, ttft_s: no request was streamed"),
        (CLEAN.assign(arrival_s=PLACES // 4), "line 3, arrival_s: arrivals are in whole seconds"),
        (CLEAN[:10], "has 10 usable requests"),
        (CLEAN.assign(output_tokens=1, e2e_s=0.25), "too few answers of more than one token"),
        (in_ms("ttft_s"), "line 2, e2e_s: it is before the first token.*seconds"),
        (in_ms("e2e_s"), r"line \d+, e2e_s.*seconds"),
        (in_ms("ttft_s", "e2e_s"), r"line \d+, e2e_s.*seconds"),
        (in_ms("ttft_s", "e2e_s", rows=slice(70, None)), "line 72, e2e_s.*30 of 100.*seconds"),
        (in_ms("ttft_s", "e2e_s", rows=slice(30, None)), "line 2, e2e_s.*30 of 100.*seconds"),
        (CLEAN.assign(arrival_s=1000 * (CLEAN["arrival_s"] + EPOCH_S)), r"line \d+, arrival_s.*seconds"),
        (CLEAN.assign(output_tokens=np.where(PLACES % 4 == 1, -3, 11)), "line 3, output_tokens.*25 of 100"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_refused_with_a_row_and_a_field(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(tmp_path, table))


def test_loads_are_chosen_by_name_and_the_busiest_is_replayed(tmp_path):
    rates = {"slow": 1, "at once": 1e6, "fast": 4}
    loads = [CLEAN.assign(load=name, arrival_s=PLACES / rate) for name, rate in rates.items()]
    path = saved(tmp_path, pd.concat(loads))
    assert (
        set(read_log(path, ["slow"])["load"]) == {"slow"} and trace_of_log(path, None)["arrival_s"][1] == 0.25
    )
    assert trace_of_log(path, None, ["at once", "slow"])["arrival_s"][1] == 1
    with pytest.raises(InputError, match=r"no load quick\. Its loads are: slow, at once, fast"):
        read_log(path, ["quick"])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("error", False, True),
        ("error", "", "timeout"),
        ("failure", 0, 1),
        ("status", 200, 429),
        ("success", True, False),
    ],
)
def test_failures_are_read_as_logs_mark_them_in_a_log_and_in_a_trace(tmp_path, name, good, bad):
    table = CLEAN.assign(**{name: [bad if place % 5 == 1 else good for place in PLACES]})
    table["output_tokens"] = table["output_tokens"].mask(PLACES % 5 == 1)
    table.loc[0, "e2e_s"] = 0.1
    path = saved(tmp_path, table)
    assert read_log(path)["left_out"].value_counts().to_dict() == {"failed": 20, "impossible": 1}
    assert read_trace(path)["measured_e2e_s"].isna().tolist() == [True] + [False] * 79


def test_whole_seconds_are_spread_where_requests_take_many(tmp_path):
    arrivals_s = trace_of_log(saved(tmp_path, CLEAN.assign(arrival_s=PLACES // 4, e2e_s=9)), None)[
        "arrival_s"
    ]
    assert (
        arrivals_s.is_monotonic_increasing and arrivals_s.is_unique and (arrivals_s // 1 == PLACES // 4).all()
    )
