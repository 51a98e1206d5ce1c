import json

import numpy as np
import pandas as pd
import pytest
import yaml

from inferlab.errors import InputError
from inferlab.formats.request_logs import LOG, read_log, trace_of_log
from inferlab.formats.settings import FileLayout
from inferlab.formats.traces import read_trace
from inferlab.records.tables import write_table
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic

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


def guidellm_yaml(rows):
    return "benchmarks.yaml", yaml.dump(json.loads(guidellm(rows)[1]))


def guidellm_0_3(rows):
    [new] = json.loads(guidellm(rows)[1].replace("request_start_time", "start_time"))["benchmarks"]
    old = {"args": new["config"], "request_totals": {"successful": COUNT}, "requests": new["requests"]}
    return "benchmarks.json", json.dumps({"benchmarks": [old]})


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


@pytest.mark.parametrize("tool", [vllm_bench, guidellm, guidellm_yaml, guidellm_0_3, aiperf])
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


def test_aiperfs_warm_up_is_no_part_of_its_load(tmp_path):
    name, text = aiperf(CLEAN.to_dict("records"))
    warm_up = json.loads(text.split("\n")[0])
    warm_up["metadata"] = {"request_start_ns": (EPOCH_S - 30) * 10**9, "benchmark_phase": "warmup"}
    (path := tmp_path / name).write_text(f"{json.dumps(warm_up)}\n" * 20 + text)
    assert read_trace(path)["arrival_s"].tolist() == pytest.approx(CLEAN["arrival_s"].tolist())
    assert read_log(path)["left_out"].value_counts().to_dict() == {"not_generated": 20, "failed": 1}


@pytest.mark.parametrize(("name", "between"), [("r.json", "\n"), ("r.json", ""), ("r.jsonl", "\n")])
def test_each_appended_result_of_vllm_bench_is_a_load(tmp_path, name, between):
    (path := tmp_path / name).write_text(between.join([vllm_bench(CLEAN.to_dict("records"))[1]] * 2))
    assert read_log(path)["load"].value_counts().to_dict() == {"run-1": 101, "run-2": 101}
    assert len(read_trace(path, "run-2")) == COUNT


@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_sglangs_result_is_refused_for_its_lack_of_arrivals(tmp_path, name):
    result = {"backend": "sglang", "completed": 1, "total_input_tokens": 9, "ttfts": [0.1], "itls": [[]]}
    (path := tmp_path / name).write_text(json.dumps(result))
    with pytest.raises(
        InputError, match="SGLang's bench_serving, which does not save when each request was sent"
    ):
        read_log(path)


@pytest.mark.parametrize(("ttft", "e2e"), [("ttft_ms", "e2e_ms"), ("TTFT (ms)", "latency_ms")])
def test_latencies_in_the_unit_of_their_names(tmp_path, ttft, e2e):
    table = in_ms("ttft_s", "e2e_s").rename(columns={"ttft_s": ttft, "e2e_s": e2e})
    assert read_log(saved(tmp_path, table))[list(CLEAN)].to_numpy() == pytest.approx(CLEAN.to_numpy())


def test_each_row_is_demand_unless_it_is_no_generation_and_only_usable_ones_are_measured(tmp_path):
    table = CLEAN.astype(float).assign(status="200", endpoint="/v1/completions")
    table.loc[0:14, ["status", "output_tokens", "e2e_s"]] = ["aborted", 3, 0.35]
    table.loc[15:29, ["status", "prompt_tokens", "output_tokens", "ttft_s"]] = ["429", np.nan, 0, np.nan]
    table.loc[30:34, "status"] = "503"
    table.loc[35:49, "ttft_s"] = np.nan
    table.loc[50:64, ["endpoint", "output_tokens"]] = ["/v1/embeddings", 0]
    log = read_log(path := saved(tmp_path, table))
    counts = {"aborted": 15, "failed": 20, "unstreamed": 15, "not_generated": 15}
    assert log["left_out"].value_counts().to_dict() == counts
    assert log.loc[0, list(CLEAN)].tolist() == [0, 100, 3, 0.25, 0.35]
    trace = trace_of_log(path, None)
    assert len(trace) == 85 and trace["measured_ttft_s"].count() == trace["measured_e2e_s"].count() == 35
    assert trace.loc[15:29, "prompt_tokens"].between(135, 199).all() and set(trace["output_tokens"]) == {
        3,
        11,
    }
    assert prepare_trace(str(path), Traffic(trace=str(path)), [])["measured_e2e_s"].count() == 35


def test_a_log_that_inferlab_wrote_is_taken_as_it_is(tmp_path):
    log = read_log(saved(tmp_path, CLEAN))[:5].assign(cached_tokens=64, replica="a")
    write_table(path := tmp_path / "log.parquet", LOG, log.assign(left_out=[None] * 4 + ["disturbed"]), {})
    trace = trace_of_log(path, None)
    assert trace["cached_tokens"].tolist() == [64] * 5 and trace["measured_e2e_s"].count() == 4


TWO_MODELS = CLEAN.assign(model=np.where(PLACES % 5 < 2, "hosted_vllm/Org/Large", "small"))


@pytest.mark.parametrize("name", ["hosted_vllm/Org/Large", "org/large", "LARGE", "other/Large"])
def test_a_model_is_selected_by_its_name_or_by_default(tmp_path, name):
    path, stated = saved(tmp_path, TWO_MODELS), FileLayout(model=name)
    assert len(read_log(path, stated=stated, model="small")) == len(read_log(path, model=name)) == 40
    assert len(read_trace(path, stated=stated)) == len(trace_of_log(path, None, model=name)) == 40


def test_several_models_are_never_fitted_as_one(tmp_path, caplog):
    path, listed = saved(tmp_path, TWO_MODELS), r"small \(60\), hosted_vllm/Org/Large \(40\)"
    with pytest.raises(InputError, match=rf"{listed}.*layout: \{{model: small\}}"):
        read_log(path, model="medium")
    for read in (read_log, read_trace):
        with pytest.raises(InputError, match=rf"layout\.model is medium.*{listed}"):
            read(path, stated=FileLayout(model="medium"))
    assert len(read_log(path, stated=FileLayout(columns={"model": None}))) == COUNT
    assert len(read_trace(path)) == COUNT and "2 models, which are all replayed on one" in caplog.text
    with pytest.raises(InputError, match="2 models"):
        read_log(saved(tmp_path, CLEAN.assign(model=np.where(PLACES % 2, "a/chat", "b/chat"))), model="chat")


@pytest.mark.parametrize(
    ("column", "values", "replicas"),
    [
        ("replica", [0, 1], {"0", "1"}),
        ("replica", ["a", "a"], {"a"}),
        ("Pod", ["prod/vllm-0", "prod/vllm-1"], {"prod/vllm-0", "prod/vllm-1"}),
        ("server", ["gateway", "gateway"], set()),
        ("backend", ["me:key@a:80/key", "https://b/v1?to=me@key"], {"a:80", "b"}),
        ("instance", ["http://me:k/ey@a/v1", "b/v1/key"], {"a", "b"}),
    ],
)
def test_replicas_under_their_usual_names(tmp_path, column, values, replicas):
    assert (
        set(read_log(saved(tmp_path, CLEAN.assign(**{column: values * 50})))["replica"].dropna()) == replicas
    )


def test_cached_tokens_beside_the_prompts_are_refused_until_they_are_added(tmp_path):
    path = saved(tmp_path, CLEAN.assign(cached_tokens=4000))
    stated = FileLayout(
        columns={"prompt_tokens": ["prompt_tokens", "cached_tokens"], "cached_tokens": "cached_tokens"}
    )
    for read in (read_log, read_trace):
        with pytest.raises(InputError, match=r"line 2, cached_tokens: .*\[prompt_tokens, cached_tokens\]"):
            read(path)
        assert read(path, stated=stated).loc[0, ["prompt_tokens", "cached_tokens"]].tolist() == [4100, 4000]
