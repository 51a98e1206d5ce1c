"""Reading a fleet's metrics from a server or an export, and the traffic that is rebuilt from them."""

import gzip
import json
import time
from functools import cache

import numpy as np
import pytest

from fitted_metrics import exported, fetched
from inferlab.errors import InputError
from inferlab.pipeline.config import load_config
from inferlab.prometheus import api
from inferlab.studies.calibration.metrics import traffic as metrics_traffic
from inferlab.studies.calibration.metrics.summary import present_replicas
from inferlab.studies.calibration.metrics.traffic import rebuilt_traffic
from inferlab.studies.calibration.metrics.windows import Windows
from metered_fleet import MODEL, START_S, Machine, requests, scraped, served_by
from mock_prometheus import MockPrometheus, reply_of

DURATION_S, SECRET = 1200, "tok-7f3a9c1e5b2d8046aa"
EVERY = requests([2, 6, 4, 1], DURATION_S / 4, output=40, hit_share=0.25)
END = {"end": START_S + DURATION_S + 15}


@cache
def _served():
    return served_by(EVERY, [Machine()] * 2)


def fleet(**keys):
    return scraped(_served(), DURATION_S, **keys)


def relabelled(series, **labels):
    return [(own | labels, times_s, values) for own, times_s, values in series]


def renamed(series, *pairs):
    for old, new in pairs:
        series = [(own | {"__name__": own["__name__"].replace(old, new)}, *rest) for own, *rest in series]
    return series


def without(series, *words):
    return [each for each in series if not any(word in each[0]["__name__"] for word in words)]


def during(series, start_s, end_s, restarts=False):
    """Of the first pod. One that restarts then counts from 0."""
    parts = []
    for labels, times_s, values in series:
        is_kept = (times_s >= START_S + start_s) & (times_s < START_S + end_s)
        before = values[is_kept][0] if restarts and "num_requests_" not in labels["__name__"] else 0
        parts += [(labels, times_s[is_kept], values[is_kept] - before)] if labels["pod"] == "chat-0" else []
    return parts


def second_pod(series):
    return [each for each in series if each[0]["pod"] == "chat-1"]


def as_sglang(series):
    """Two GPUs report each gauge, and requests are counted by whether they stream."""
    series = without(series, "vllm:generation_tokens", "vllm:prompt_tokens", "queries", "prefill", "success")
    series += renamed([each for each in series if "e2e_request_latency_seconds_count" in each[0]["__name__"]],
                      ("e2e_request_latency_seconds_count", "num_requests_total"))  # fmt: skip
    series = renamed(
        series,
        *(("vllm:", "sglang_"), ("prefix_cache_hits", "cached_tokens")),
        *((f"request_{name}_tokens_sum", f"{name}_tokens_total") for name in ("prompt", "generation")),
        *((f"request_{name}_tokens", f"{name}_tokens_histogram") for name in ("prompt", "generation")),
        *(("num_requests_running", "num_running_reqs"), ("num_requests_waiting", "num_queue_reqs")),
    )
    gauges = [each for each in relabelled(series, engine="") if each[0]["__name__"].endswith("_reqs")]
    halves = [
        (own, times_s, values / 2) for own, times_s, values in without(relabelled(series, engine=""), "_reqs")
    ]
    return [
        *(each for rank in "01" for each in relabelled(gauges, tp_rank=rank, engine_type="unified")),
        *(each for value in ("true", "false") for each in relabelled(halves, is_streaming=value)),
    ]


OLD_NAMES = ("inter_token_latency", "time_per_output_token"), ("prefix_cache", "gpu_prefix_cache")
FORMS = {
    "plain": lambda series: series,
    "old names": lambda series: renamed(series, *OLD_NAMES),
    "both names": lambda series: series + renamed(series, *OLD_NAMES),
    "underscores": lambda series: renamed(series, ("vllm:", "vllm_")),
    "sglang": as_sglang,
    "two scrape jobs": lambda series: series + relabelled(series, job="other", prometheus_replica="b"),
    "data-parallel engines": lambda series: [
        (own | {"pod": "chat", "instance": "a", "engine": own["pod"][-1]}, *rest) for own, *rest in series
    ],
    "no optional metric": lambda series: without(
        series, "num_requests", "prefill", "request_prompt", "inter_"
    ),
    "another model": lambda series: series + relabelled(series, model_name="embedder"),
    "a gap": lambda series: during(series, -99, 300) + during(series, 700, 9999) + second_pod(series),
    "an upgrade": lambda series: (
        renamed(during(series, -99, 901), *OLD_NAMES) + during(series, 901, 9999, True) + second_pod(series)
    ),
    "a pod is replaced": lambda series: (
        during(series, -99, 901) + relabelled(during(series, 900, 9999, True), pod="new") + second_pod(series)
    ),
}


def assert_is_the_traffic(history):
    windows = Windows(history)
    trace = rebuilt_traffic(windows).trace
    assert len(trace) == pytest.approx(len(EVERY), rel=0.02)
    for name in ("prompt", "output", "cached"):
        assert trace[f"{name}_tokens"].mean() == pytest.approx(EVERY[name].mean(), rel=0.02)
    edges_s = np.linspace(0, DURATION_S, 5)
    counts = [np.histogram(each["arrival_s"], edges_s)[0] for each in (trace, EVERY)]
    assert counts[0] == pytest.approx(counts[1], rel=0.2)
    assert trace["output_tokens"].quantile(0.9) == pytest.approx(EVERY["output"].quantile(0.9), rel=0.1)
    assert present_replicas(windows) == 2


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_metrics_gives_the_traffic(form):
    series = FORMS[form](fleet())
    assert_is_the_traffic(exported(series, model=MODEL))
    with MockPrometheus(series).running() as url:
        assert_is_the_traffic(fetched(url, model=MODEL, **END))


def test_resets_and_gaps_are_counted_and_not_fitted():
    series = fleet()
    parts = during(series, -99, 200) + during(series, 650, 901) + during(series, 901, 9999, restarts=True)
    with MockPrometheus(every := parts + second_pod(series)).running() as url:
        histories = exported(every), fetched(url, **END)
    for history in histories:
        assert (history.scraped["resets"], history.scraped["gaps"]) == (1, 1)
        whole = history.intervals.query("replica == 'chat-0' and is_whole")
        began_s = history.scraped["start_s"] - START_S + history.scraped["step_s"] * whole["step"]
        assert not began_s.between(215, 630).any()


def test_the_last_week_is_searched_for_a_fleet_that_has_stopped():
    with MockPrometheus(fleet(start_s=time.time() - 3 * 86_400)).running() as url:
        assert_is_the_traffic(fetched(url, model="a-name-that-the-fleet-does-not-use"))


def test_a_refused_page_is_halved():
    with (mock := MockPrometheus(fleet(), most_samples=1000)).running() as url:
        assert_is_the_traffic(fetched(f"{url}/api/v1/", range="30m", **END))
    assert len({each["start"] for each in mock.asked if "bucket" in each["query"]}) > 2


def test_a_selector_and_a_served_name_stay_text():
    odd = 'a"} or up{b="\\\n'
    series = relabelled(fleet(), team=odd, model_name=odd) + relabelled(fleet(), team="other", model_name=odd)
    keys = {"served_model": odd, "model": MODEL}
    with MockPrometheus(series).running() as url:
        assert_is_the_traffic(fetched(url, selector={"team": odd}, **keys, **END))
    assert_is_the_traffic(exported(series, selector='{team!="other", pod=~"chat-.*"}', **keys))


def test_a_folder_may_hold_replies_of_any_kind(tmp_path):
    series = fleet()
    halves = [json.loads(reply_of(during(series, *span))) for span in ((-99, 700), (500, 9999))]
    (tmp_path / "pages.json").write_text(json.dumps(halves, indent=1))
    moments = [
        {
            "data": {
                "result": [
                    {"metric": own, "value": [times[at], str(values[at])]}
                    for own, times, values in second_pod(series)
                ]
            }
        }
        for at in reversed(range(len(series[-1][1])))
    ]
    (tmp_path / "moments.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, moments)).encode()))
    assert_is_the_traffic(fetched(str(tmp_path)))


@pytest.mark.parametrize("seed", range(3))
def test_a_burst_does_not_take_the_lengths_of_its_first_short_answers(seed):
    every = requests([0.3], 1200, output=200, spread=1, burst=8, seed=seed)
    series = scraped(served_by(every, [Machine()]), 1400, scrape_s=5)
    trace = rebuilt_traffic(Windows(exported(series))).trace
    assert trace["output_tokens"].mean() == pytest.approx(every["output"].mean(), rel=0.01)


def test_too_many_requests_leave_the_busiest_stretch(monkeypatch):
    monkeypatch.setattr(metrics_traffic, "MOST_REQUESTS", 1500)
    trace = rebuilt_traffic(Windows(exported(fleet()))).trace
    assert 1300 < len(trace) <= 1500
    assert len(trace) / trace["arrival_s"].max() == pytest.approx(6, rel=0.1)


def test_an_autoscaler_gets_the_quiet_times_too(monkeypatch):
    monkeypatch.setattr(metrics_traffic, "MOST_REQUESTS", 1500)
    assert len(metrics_traffic.rebuilt_day(exported(fleet()), 1)) == pytest.approx(len(EVERY), rel=0.01)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda series: [], {}, "no metrics of vLLM or SGLang .* --enable-metrics"),
        (FORMS["plain"], {"selector": {"pod": "x"}}, "that match the selector"),
        (FORMS["plain"], {"range": "2m"}, "too short.* Collect an hour"),
        (
            lambda series: [(own, times, 0 * values) for own, times, values in series],
            {},
            "idle.* Collect an hour",
        ),
        (lambda series: without(series, "time_to_first"), {}, "no vllm:time_to_first_token_seconds_sum"),
        (FORMS["another model"], {}, "several models.* 'embedder', 'org/chat'"),
        (FORMS["another model"], {"model": "x"}, "no metrics of the model 'x'"),
        (FORMS["plain"], {"served_model": "x"}, "no metrics of the model 'x'"),
        (lambda series: series + as_sglang(series), {}, "both vLLM and SGLang"),
        (lambda series: relabelled(series, engine_type="prefill"), {}, "separate prefill and decode"),
    ],
)
def test_metrics_that_cannot_be_used_say_what_to_collect(change, keys, message):
    series = change(fleet())
    with pytest.raises(InputError, match=message):
        exported(series, **keys)
    with MockPrometheus(series).running() as url, pytest.raises(InputError, match=message):
        fetched(url, **keys, **END)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vllm:num_requests_running 3", "not the JSON"),
        ('{"data": {"result": [{"metric": {"__name__": "a"}, "values": [[1, "x"]]}]}}', "not the JSON"),
        ('{"data": {"result": [{"metric": {"__name__": "a"}, "values": [[1.7e12, "1"]]}]}}', "Unix seconds"),
        ('{"data": {"result": [{"metric": {}, "values": [[1, "1"]]}]}}', "without the label __name__"),
        ('{"status": "error", "error": "too many samples"}', "holds an error.*too many samples"),
        ("[" * 100_000, "not the JSON"),
    ],
    ids=range(6),
)
def test_a_bad_export_is_named(tmp_path, text, message):
    (file := tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=f"a.json .*{message}"):
        fetched(str(file))


def test_a_redirect_is_not_followed():
    first, other = MockPrometheus([]), MockPrometheus(fleet())
    with first.running() as url, other.running() as elsewhere:
        first.answer = lambda path, asked: (302, {"Location": elsewhere + path}, "")
        with pytest.raises(InputError, match="redirect, which is not followed"):
            fetched(url)
    assert not other.asked


@pytest.mark.parametrize("status", [200, 400, 401])
def test_the_token_is_sent_and_never_quoted(monkeypatch, status):
    monkeypatch.setenv("METRICS_TOKEN", SECRET)
    mock = MockPrometheus([])
    mock.answer = lambda path, asked: (status, {}, json.dumps({"status": "error", "error": f"bad {SECRET}"}))
    with mock.running() as url, pytest.raises(InputError) as error:
        fetched(url, api_key_env="METRICS_TOKEN", headers={"X-Scope-OrgID": "team"})
    assert (mock.headers[0]["Authorization"], mock.headers[0]["X-Scope-OrgID"]) == (
        f"Bearer {SECRET}",
        "team",
    )
    assert SECRET[4:12] not in str(error.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"prometheus": f"http://me:{SECRET}@localhost"},
        {"prometheus": f"me:{SECRET}@localhost:9090"},
        {"prometheus": f"http://localhost/?token={SECRET}"},
        {"prometheus": "http://localhost", "api_key_env": SECRET},
        {"prometheus": "http://localhost", "headers": f"Authorization: {SECRET}"},
    ],
)
def test_a_secret_in_the_settings_is_refused_and_not_quoted(entry):
    with pytest.raises(InputError) as error:
        load_config({"timings": {"x": entry}})
    assert SECRET not in str(error.value)


def test_an_endless_reply_is_cut_off(monkeypatch):
    monkeypatch.setattr(api, "MOST_REPLY_BYTES", 1000)
    mock = MockPrometheus([])
    mock.answer = lambda path, asked: (200, {}, " " * 2000)
    with mock.running() as url, pytest.raises(InputError, match="sends replies of over"):
        fetched(url)
