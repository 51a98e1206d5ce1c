"""What the studies assume where a user states nothing: the context, the memory, and the server's flags."""

import numpy as np
import pandas as pd
import pytest

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import GIB
from inferlab.errors import InputError
from inferlab.formats.request_logs import read_log
from inferlab.pipeline.config import load_config
from inferlab.planning import estimate
from inferlab.records.tables import as_frame
from inferlab.studies.dissect.settings import Hosting
from inferlab.studies.dissect.tables import TIMES
from inferlab.studies.dissect.timing import Predictor, latency
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.study import replay_trace, search_capacity
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.operators.device import TimedDevice
from made_up_logs import fitted
from made_up_timings import SHAPE, SIZING, trace_of
from scenarios import LINEAR, scenario_of

SPECULATION = {"k": 3, "alpha": 0.7, "draft_cost": 0.1}
TWICE = "The latency model linear was fitted to a server that speculates.*count it twice"


@pytest.fixture(scope="module")
def timed_on(clean_timings):
    timings = gated(*clean_timings, SHAPE)
    return lambda device: timings.timed_on(device, clean_timings.attention, SIZING)


def found_capacity(scenario):
    (answer,) = (row for row in probe_rates(scenario, 200) if row["is_answer"])
    return answer


def test_a_cell_rejects_what_is_beyond_the_models_context_unless_a_longer_one_is_stated(timed_on):
    timings = timed_on(TimedDevice("NVIDIA L40S"))
    trace = trace_of((0, SHAPE.max_context - 10, 10), (1, SHAPE.max_context - 10, 11))
    requests, _, run = replay_cell(scenario_of(timings, trace))
    assert requests["e2e_s"].notna().tolist() == [True, False] and run["past_model_context"] == 0
    assert "max_model_len" in requests["rejected"][1]
    requests, _, run = replay_cell(scenario_of(timings, trace, max_model_len=2 * SHAPE.max_context))
    assert requests["rejected"].isna().all() and run["past_model_context"] == 1


def test_a_cell_and_a_search_ask_for_the_memory_of_a_device_that_is_not_known(timed_on):
    timings = timed_on(TimedDevice("An accelerator"))
    requests, _, run = replay_cell(scenario_of(timings))
    assert not len(requests) and "give device_memory_gib or kv_blocks" in run["skipped"]
    answer = found_capacity(scenario_of(timings))
    assert answer["skipped"] == run["skipped"] and not answer["sustained"]
    for stated in ({"device_memory_gib": 8}, {"kv_blocks": 100}):
        requests, _, run = replay_cell(scenario_of(timings, **stated))
        assert run["skipped"] is None and run["kv_blocks"] and requests["e2e_s"].notna().all()


@pytest.mark.parametrize(
    ("stamp", "memory_gib"),
    [
        ({"measured_on": [{"device": "cpu", "name": "A processor"}]}, 16),
        ({"measured_on": [{"device": "cuda", "name": "An accelerator"}], "device_memory_gib": 10}, 10),
        ({"measured_on": [{"device": "cuda", "name": "NVIDIA H100 80GB HBM3"}]}, 79.19),
    ],
)
def test_a_profile_has_the_memory_of_its_device_and_the_flags_of_its_engine(timed_on, stamp, memory_gib):
    timings = timed_on(TimedDevice.of(stamp | {"machine": {"memory_gib": 16}}))
    run = replay_cell(scenario_of(timings)).run
    assert (run["skipped"], run["device_memory_gib"]) == (None, memory_gib)
    assert run["kv_blocks"] == (0.9 * memory_gib - 1 - 2) * GIB // (16 * 10 * 1024)
    assert (run["engine"], run["max_num_seqs"], run["max_num_batched_tokens"]) == ("inferlab", 128, 2048)


def test_the_low_end_of_a_logs_capacity_is_that_of_the_cache_that_was_seen_in_use(tmp_path):
    """The server had one request at a time, the longest with 1,000 tokens."""
    prompts, outputs = np.random.default_rng(0).integers([100, 20], [800, 60], (60, 2)).T
    prompts[7], outputs[7] = 950, 50
    ttft_s = 0.01 + 1e-4 * prompts
    log = pd.DataFrame({"arrival_s": 3.1 * np.arange(60), "prompt_tokens": prompts, "output_tokens": outputs})
    log.assign(ttft_s=ttft_s, e2e_s=ttft_s + 0.01 * (outputs - 1)).to_csv(tmp_path / "log.csv", index=False)
    timings, _ = fitted(read_log(tmp_path / "log.csv"))
    assert (timings.limits.kv_tokens, timings.seen_kv_tokens) == (None, 1008)

    certain = timings._replace(other_costs=(), others_async=())  # so that only the cache is in doubt
    unknown, seen, stated = (
        found_capacity(scenario_of(certain, log, {"ttft_s": 1}, **cache))
        for cache in ({}, {"kv_blocks": 1008 // 16}, {"kv_blocks": 100_000})
    )
    assert unknown["rate_per_s"] == stated["rate_per_s"] > 2 * seen["rate_per_s"]
    assert seen["rate_low_per_s"] < unknown["rate_low_per_s"] <= seen["rate_per_s"]
    assert stated["rate_low_per_s"] > 0.8 * stated["rate_per_s"]


def test_speculation_is_refused_on_timings_that_hold_its_gain_already():
    assert replay_cell(scenario_of(LINEAR, speculation=SPECULATION)).run["speculation"]
    speculating = LINEAR._replace(speculates=True)
    assert replay_cell(scenario_of(speculating)).run["skipped"] is None
    with pytest.raises(InputError, match=TWICE):
        scenario_of(speculating, speculation=SPECULATION)


@pytest.mark.parametrize(
    ("kind", "task", "wildcards"),
    [("cells", replay_trace, {"cell": "a"}), ("capacity", search_capacity, {"search": "a"})],
)
def test_and_before_any_job_where_the_entry_says_that_its_server_speculates(kind, task, wildcards):
    def check(speculates, **keys):
        timings = {"linear": {"server": "embedded", "speculates": speculates}}
        config = load_config({"timings": timings, "replay": {kind: {"a": {"timings": "linear"} | keys}}})
        (found,) = task(config, wildcards).checks
        found.function(config, *found.arguments)

    check(speculates=False, speculation=SPECULATION)
    check(speculates=True)
    with pytest.raises(InputError, match=TWICE):
        check(speculates=True, speculation=SPECULATION)


@pytest.mark.parametrize(
    "prompt", [300, 5000, 20_000]
)  # within each engine's token budget, between them, and past
def test_an_estimate_a_cell_and_a_case_agree_on_a_lone_request(catalog, prompt):
    model, output = "Qwen/Qwen3-8B", 50
    timings = CatalogTimings("h100", *describe_model(model), GPUS["h100_sxm"])
    estimated = estimate(model, "h100_sxm", prompt_tokens=prompt, output_tokens=output, requests=1)
    (cell,) = replay_cell(scenario_of(timings, trace_of((0, prompt, output)))).requests.itertuples()
    ttft, decode = latency(prompt, output, Hosting(), Predictor(timings, Hosting()), as_frame([], TIMES))
    expected = pytest.approx((cell.ttft_s, cell.tpot_s), rel=1e-9)
    assert (estimated.ttft_s, estimated.tpot_s) == expected
    assert (ttft["predicted_s"], decode["predicted_s"] / (output - 1)) == expected
