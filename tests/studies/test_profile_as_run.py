"""The profile does the engine's work: its routing, its windows, its graphs and its memory."""

import numpy as np
import pandas as pd
import pytest
import torch

from emulated_gpu import emulated_gpu
from inferlab.architecture.config import shape_of
from inferlab.architecture.link import Link
from inferlab.architecture.routing import draw_routes, experts_touched
from inferlab.engine.experts import SeededExperts
from inferlab.engine.families import FAMILIES
from inferlab.engine.greedy import GREEDY
from inferlab.engine.kv_store import KVStore
from inferlab.engine.loading import random_runner
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.timing_tables import ATTENTION, DENSE, WINDOWED, operator_row, step_of_row
from inferlab.hardware.timers import WallTimer
from inferlab.predictors import StepCostModel
from inferlab.predictors.step_cost import COST_MODEL
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame
from inferlab.step import Chunk, Step
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.profile.grid import Axes
from inferlab.studies.profile.measure_attention import attention_points, family_scoring
from inferlab.studies.profile.measure_dense import DenseAxes, measure_dense
from inferlab.studies.profile.measure_experts import routings
from inferlab.studies.profile.measure_steps import measure_steps
from inferlab.studies.profile.repeated_step import RepeatedStep
from inferlab.studies.profile.sweep import Sweep, Visits
from inferlab.timings.checks import broken_promises
from inferlab.timings.operators.pricer import OperatorPricer
from inferlab.timings.pricer import Verdict
from tiny import tiny_config

ONCE = Visits(passes=1, samples=1, visit_s=1, disturbed_ratio=2, retimes=0)
MANY_EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8}
GRID = Axes((16, 64, 256, 512, 1024), (0, 64, 256, 512, 1024, 2048, 4096, 8192), (1, 4, 16), (), 48)
SIZES = (1, 4, 16, 64, 256, 1024)


@pytest.mark.parametrize(("experts", "per_token"), [(128, 8), (8, 2), (32, 4), (4, 4)])
def test_drawn_routes_touch_the_experts_that_prices_assume(experts, per_token):
    routes = draw_routes(experts, per_token, 4096, seed=1)
    assert all(len(set(row)) == per_token for row in routes.tolist())
    assert (routes == draw_routes(experts, per_token, 4096, seed=1)).all()
    for tokens in (1, 4, 32):
        counted = np.mean([len(np.unique(step)) for step in routes.reshape(-1, tokens * per_token)])
        assert counted == pytest.approx(experts_touched(experts, per_token, tokens), rel=0.03)


@pytest.mark.parametrize("family", ["qwen3_moe", "mixtral", "gpt_oss"])
@pytest.mark.parametrize("step", [Step(decodes=[16] * 64), Step(prefills=[Chunk(64, 0)])])
def test_a_whole_step_reaches_as_many_experts_as_it_records(family, step, cpu):
    runner = random_runner(tiny_config(family, **MANY_EXPERTS, num_local_experts=128), cpu)
    reached = []
    for layer in runner.network.modules():
        if isinstance(layer, SeededExperts):
            layer.timed.register_forward_pre_hook(lambda _, call: reached.append(len(call[1].unique())))
    repeated = RepeatedStep(runner, step)
    repeated()
    repeated()
    assert reached[:2] == reached[2:] and np.mean(reached) == repeated.experts_touched()
    assert np.mean(reached) == pytest.approx(
        experts_touched(128, 8, 64), rel=0.1
    )  # about 112, where it was 8


def test_experts_are_timed_by_tokens_and_by_how_many_they_touch(cpu):
    sweep = Sweep(cpu, WallTimer(cpu), ONCE, Journal())
    rows = pd.DataFrame(
        measure_dense(tiny_config("qwen3_moe", **MANY_EXPERTS), 1, DenseAxes([1, 16], [1]), cpu, sweep)
    )
    touched = rows[rows["operator"] == "experts"].groupby("size")["experts_touched"].agg(sorted)
    few, realistic, most = touched[16]
    assert touched[1] == [8] and (few, most) == (realistic // 2, 128) and 50 < realistic < 80


def pairs_ms(step, window):
    """A made-up kernel that costs each query and key that it sees, counted one by one."""
    seen = [
        np.minimum(np.arange(c.cached, c.cached + c.tokens) + 1, window or np.inf) for c in step.sequences()
    ]
    return 0.01 + 1e-6 * sum(each.sum() for each in seen)


def made_up_profile(shape, cpu):
    rows = [
        point.columns | {"method": "m", "precision": "float32"}
        for point in attention_points(GRID, [1], shape, cpu)
    ]
    table = pd.DataFrame([row | {"median_ms": pairs_ms(step_of_row(row), row["window"])} for row in rows])
    operators = [
        ("layer", "layer", "tokens"),
        ("embedding", "step", "tokens"),
        ("lm_head", "step", "sequences"),
    ]
    dense = [operator_row(1, *each, size) | {"median_ms": 1e-3} for each in operators for size in SIZES]
    dense = pd.DataFrame(dense).assign(method="m", backend="b", precision="float32")
    return (
        as_frame(table[table["window"].isna()].drop(columns="window"), ATTENTION),
        as_frame(dense, DENSE),
        as_frame(table.dropna(), WINDOWED),
    )


@pytest.mark.parametrize(("family", "windowed_layers"), [("gemma3_text", 1), ("mistral", 2)])
@pytest.mark.slow
def test_windowed_layers_are_timed_and_priced_as_such(family, windowed_layers, cpu):
    shape = shape_of(tiny_config(family, sliding_window=512, max_position_embeddings=2**17))
    attention, dense, windowed = made_up_profile(shape, cpu)
    fitted = StepCostModel.fit(attention, dense, shape, 1, windowed)
    model = StepCostModel.from_table(as_frame(fitted.rows(), COST_MODEL), 1)
    for step in (
        Step(decodes=[8000, 100, 3000]),
        Step(prefills=[Chunk(700, 6000)]),
        Step([Chunk(900, 0)], [5000]),
    ):
        truth = windowed_layers * pairs_ms(step, 512) + (2 - windowed_layers) * pairs_ms(step, None)
        assert model.attention(step).ms == pytest.approx(truth, rel=0.05)
    assert not any("window" in note for note in model.estimates(model.parts))
    assert broken_promises(OperatorPricer(model, shape, Link(), Verdict(True, ""))) == []


def test_noise_in_windowed_layers_fails_the_gate(cpu):
    shape = shape_of(tiny_config("mistral", sliding_window=512))
    attention, dense, windowed = made_up_profile(shape, cpu)
    windowed["median_ms"] *= np.random.default_rng(0).uniform(1, 5, len(windowed))
    assert (
        "sliding-window decode attention errs"
        in gated(attention, dense, shape, windowed=windowed).gate["reason"][0]
    )


def test_a_step_is_priced_at_the_experts_that_it_can_expect(cpu):
    shape = shape_of(tiny_config("qwen3_moe", **MANY_EXPERTS))
    attention, dense, _ = made_up_profile(shape, cpu)
    rows = [
        operator_row(1, "experts", "layer", "tokens", size) | {"experts_touched": len(np.unique(routes))}
        for size in SIZES
        for routes in routings(128, 8, size)
    ]
    experts = pd.DataFrame(rows).eval("median_ms = 0.1 * experts_touched + 0.01 * size")
    model = StepCostModel.fit(attention, pd.concat([dense, experts]), shape, 1)
    for size in SIZES:
        expected_ms = 2 * (0.1 * experts_touched(128, 8, size) + 0.01 * size)
        assert model.function("experts")(size=size)[0] == pytest.approx(expected_ms, rel=0.03)
    # As the first release timed them.
    assert (
        "sent to the same ones"
        in StepCostModel.fit(attention, dense, shape, 1).price(decodes=[9]).estimated[0]
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_attention_is_timed_with_what_the_family_adds_to_it(family, cpu):
    runner, asked = random_runner(tiny_config(family), cpu), []
    runner.network(
        *torch.zeros(2, 1, dtype=torch.long), lambda layer, q, kv, scoring: asked.append(scoring) or q
    )
    timed = family_scoring(runner.shape, None, cpu)
    assert {(each.softcap is None, each.sinks is None) for each in asked} == {
        (timed.softcap is None, timed.sinks is None)
    }
    assert {each.window for each in asked} - {None} == {runner.shape.window} - {None}


def test_seventeen_decodes_are_the_same_work_in_the_profile_and_the_engine(monkeypatch):
    config, step = tiny_config(max_position_embeddings=2048), Step(decodes=[1024] * 17)
    with emulated_gpu(monkeypatch) as (device, log), torch.inference_mode():
        engine = RepeatedStep(random_runner(config, device), step)
        engine()
        in_engine = log.calls[-1]
        attention_points(Axes([], [1024], [17]), [1], shape_of(config), device)[0].prepare().work()
        assert log.replays == 1 and log.calls[-1] == in_engine
    assert in_engine == (17 * 1025 + 7, True)  # seven tokens fill the graph, and each sees only itself


def test_a_step_that_does_not_fit_is_never_allocated_and_the_sweep_goes_on(cpu, monkeypatch):
    largest, build = [], KVStore.__init__
    monkeypatch.setattr(KVStore, "__init__", lambda *call: largest.append(call[2] * call[3]) or build(*call))
    sweep = Sweep(cpu, WallTimer(cpu), ONCE._replace(memory_gib=2**-10), Journal())
    rows = measure_steps(tiny_config(), Axes([], [8, 1000], [64]), cpu, sweep)
    assert {row["kv_cache_size"]: row["reason"] for row in rows} == {8: None, 1000: "out of memory"}
    assert max(largest) == 64 * 9


def test_timed_steps_draw_as_a_greedy_request_does():
    settings = SamplerSettings(temperature=0)
    names = [name for name in dir(GREEDY) if not name.startswith("_")]
    assert len(names) == 6 and all(getattr(GREEDY, name) == getattr(settings, name) for name in names)
