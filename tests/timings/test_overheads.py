"""The host's work, and how each version of vLLM overlaps it with the GPU's."""

import numpy as np
import pytest

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.parallelism import Parallelism
from inferlab.serving.overheads import VLLM_OVERHEADS, Overheads
from inferlab.step import Chunk, Step
from inferlab.timings.catalog.timings import CatalogTimings
from scenarios import scenario_of

LLAMA, LAYERS = "meta-llama/Meta-Llama-3.1-8B", 32
NOTHING = Overheads(*[0] * (len(Overheads._fields) - len(Overheads._field_defaults)))
DECODES = Step(decodes=[500] * 100)
MIXED = Step([Chunk(40, 0), Chunk(60, 0)], [500] * 100)
SLOW_LAUNCH_US = 10_000  # so that launching outlasts any of these steps
pytestmark = pytest.mark.usefixtures("catalog")


def timings(overheads=VLLM_OVERHEADS, model=LLAMA):
    return CatalogTimings("h200", *describe_model(model), GPUS["h200_sxm"], overheads)


def step_ms(step, costs, model=LLAMA, **deployment):
    return scenario_of(timings(NOTHING._replace(**costs), model), **deployment).pricer.price(step).ms


@pytest.mark.parametrize(
    ("deployment", "is_async"),
    [
        ({}, True),
        ({"engine_version": "0.8"}, False),
        ({"engine_version": "0.11"}, False),
        ({"engine_version": "0.15"}, True),
        ({"engine_version": "0.11", "async_scheduling": True}, True),
        ({"async_scheduling": False}, False),
    ],
)
def test_the_hosts_work_adds_to_a_synchronous_step_and_hides_behind_an_asynchronous_one(deployment, is_async):
    host_ms = 0.3 + 102 * 0.01 + 2 * 0.5
    found_ms = step_ms(MIXED, {"step_us": 300, "sequence_us": 10, "admission_us": 500}, **deployment)
    assert found_ms - step_ms(MIXED, {}) == pytest.approx(0 if is_async else host_ms)
    assert scenario_of(timings(), **deployment).server.async_scheduling == is_async


def test_an_asynchronous_step_is_no_faster_than_its_host():
    assert step_ms(DECODES, {"step_us": 1000, "sequence_us": 500}) == pytest.approx(51)


@pytest.mark.parametrize("version", ["0.11", "0.24"])
def test_what_the_gpu_spends_around_its_kernels_is_never_hidden(version):
    found_ms = step_ms(DECODES, {"layer_us": 10, "sample_us": 5}, engine_version=version)
    assert found_ms - step_ms(DECODES, {}) == pytest.approx(LAYERS * 0.01 + 100 * 0.005)


@pytest.mark.parametrize(
    ("step", "deployment", "launches"),
    [
        (DECODES, {}, 0),
        (DECODES, {"engine_version": "0.10"}, LAYERS),
        (MIXED, {}, LAYERS),
        (Step([Chunk(512, 0)]), {}, LAYERS),
        # Attention and four products in each layer, and the output head.
        (Step([Chunk(513, 0)]), {}, 5 * LAYERS + 1),
        (Step([Chunk(33, 0)]), {"max_num_seqs": 16}, 5 * LAYERS + 1),
        (Step([Chunk(33, 0)]), {"max_num_seqs": 16, "engine_version": "0.9"}, LAYERS),
    ],
)
def test_python_launches_what_no_cuda_graph_holds(step, deployment, launches):
    found_ms = step_ms(step, {"launch_us": SLOW_LAUNCH_US}, **deployment)
    assert found_ms == pytest.approx(launches * SLOW_LAUNCH_US / 1e3 or step_ms(step, {}))


def test_gpt_oss_has_graphs_for_larger_steps():
    found_ms = step_ms(Step([Chunk(900, 0)]), {"launch_us": SLOW_LAUNCH_US}, "openai/gpt-oss-20b")
    assert found_ms == pytest.approx(24 * SLOW_LAUNCH_US / 1e3)


def test_throttling_slows_arithmetic_and_not_the_reading_of_weights():
    prefill, decode = (
        step_ms(step, {"throttling_pct": 10}) / step_ms(step, {})
        for step in (Step([Chunk(8192, 0)]), Step(decodes=[500]))
    )
    assert 1.08 < prefill < 1.1 and 1 <= decode < 1.001


def test_a_newer_version_is_never_slower_and_overlap_saves_at_most_half():
    pricers = [scenario_of(timings(), engine_version=each).pricer for each in ("0.10", "0.11", "0.24")]
    rng = np.random.default_rng(0)
    for _ in range(200):
        chunks = [Chunk(int(2 ** rng.uniform(1, 11)), 0) for _ in range(rng.integers(4))]
        step = Step(chunks, rng.integers(1, 4000, int(2 ** rng.uniform(0, 10))).tolist())
        piecewise_ms, synchronous_ms, overlapped_ms = (each.price(step).ms for each in pricers)
        assert piecewise_ms >= synchronous_ms > overlapped_ms >= synchronous_ms / 2


def test_a_norm_across_all_heads_costs_tensor_parallel_ranks_an_exchange_in_each_layer():
    minimax = timings(NOTHING, "MiniMaxAI/MiniMax-M2.5")

    def added_us(ranks):
        own, plain = (
            minimax._replace(shape=minimax.shape._replace(family=family)).pricer(Parallelism(ranks))
            for family in (minimax.shape.family, "mixtral")
        )
        return 1e3 * (own.price(Step(decodes=[9])).ms - plain.price(Step(decodes=[9])).ms)

    # NVIDIA timed the smallest all-reduces between four H200s at 4 to 5 µs.
    assert added_us(1) > 0 and 4 < (added_us(4) - added_us(1)) / minimax.shape.layers < 6
