import itertools

import pytest
import torch

from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine import by_sequence
from inferlab.errors import InputError
from inferlab.formats.timing_tables import ATTENTION, DENSE, STEPS
from inferlab.hardware.timers import Timer, WallTimer, operator_timer
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame
from inferlab.studies.profile import sweep as sweep_module
from inferlab.studies.profile import tables
from inferlab.studies.profile.analyze import medians
from inferlab.studies.profile.measure_adaptively import measure_adaptively
from inferlab.studies.profile.measure_attention import attention_points
from inferlab.studies.profile.measure_dense import measure_dense, rank_config
from inferlab.studies.profile.measure_steps import measure_steps
from inferlab.studies.profile.settings import DenseGrid, Grid, Timing
from inferlab.studies.profile.sweep import Prepared, Sweep
from tiny import tiny_config

QUICK = Timing(passes=2, samples=2, retimes=0)
SMALL = Grid(chunks=[2, 8], contexts=[0, 16], decode_batches=[1, 3], mixed_points=4)


class ScriptedTimer(Timer):
    """The work returns its own time."""

    method = "scripted"

    def milliseconds(self, work):
        return work()


def scripted_points(grid, device, milliseconds):
    points = attention_points(grid, [1], shape_of(tiny_config()), device)
    return [
        point._replace(prepare=lambda point=point: Prepared(lambda: milliseconds(point.columns), {}))
        for point in points
    ]


def attention_table(samples):
    return medians(as_frame(samples, tables.ATTENTION_SAMPLES), ATTENTION)


def test_each_rank_is_timed_on_its_share_of_the_heads(device):
    points = attention_points(SMALL, [1, 2, 4], shape_of(tiny_config()), device)
    samples = Sweep(device, operator_timer(device), QUICK, Journal()).run(points, None)
    table = attention_table(samples)
    assert len(samples) == 4 * len(points) and max(row["reference_error"] for row in samples) < 1e-4
    assert set(zip(table["tp"], table["q_heads"], table["kv_heads"], strict=True)) == {
        (1, 4, 2),
        (2, 2, 1),
        (4, 1, 1),
    }
    assert set(table["kind"]) == {"prefill", "batched_prefill", "decode", "mixed"}
    assert (table["median_ms"] > 0).all()


def test_a_kernel_that_ignores_its_mask_is_caught(cpu, monkeypatch):
    monkeypatch.setattr(by_sequence, "tile_mask", lambda store, window: torch.zeros(256, 256))
    with pytest.raises(ArithmeticError, match="float64 reference"):
        attention_points(SMALL, [1], shape_of(tiny_config()), cpu)[1].prepare()


def test_a_degree_that_does_not_divide_the_heads_is_refused():
    with pytest.raises(InputError, match="3 does not divide"):
        shape_of(tiny_config()).on_rank(3)


def test_a_rank_holds_its_share_of_a_70b_layer():
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "head_dim": 128}
    config = tiny_config(**sizes, num_key_value_heads=8, attention_bias=False, mlp_bias=False)
    layer = count_parameters(rank_config(config, 4, 2)) - count_parameters(rank_config(config, 4, 1))
    assert layer == (8192 * (2 * 8192 + 2 * 1024) + 3 * 8192 * 28672) // 4 + 2 * 8192


@pytest.mark.parametrize(
    ("family", "tp"), [("llama", 2), ("gpt2", 1), ("qwen3_moe", 2), ("gemma2", 2), ("phi3", 2)]
)
@pytest.mark.slow
def test_layers_and_steps_are_timed_from_a_config_alone(family, tp, device):
    sweep = Sweep(device, WallTimer(device), QUICK, Journal())
    rows = measure_dense(tiny_config(family), tp, DenseGrid(tokens=[1, 4], sequences=[2]), device, sweep)
    dense = medians(as_frame(rows, tables.DENSE_SAMPLES), DENSE)
    steps = medians(
        as_frame(measure_steps(tiny_config(family), SMALL, device, sweep), tables.STEP_SAMPLES), STEPS
    )
    counts = dense["operator"].value_counts()
    assert counts[["layer", "embedding", "lm_head", "host", "qkv"]].tolist() == [2, 2, 1, 1, 2]
    assert ("experts" in counts) == ("mlp_up" not in counts) == (family == "qwen3_moe")
    assert (dense["median_ms"] > 0).all() and (steps["median_ms"] > 0).all()


def test_points_that_run_out_of_memory_are_null_and_the_sweep_goes_on(cpu):
    points = scripted_points(SMALL, cpu, lambda shape: 1.0)[:3]
    points[0] = points[0]._replace(needs_bytes=2**60)
    points[1] = points[1]._replace(prepare=lambda: torch.empty(2**58))
    table = attention_table(Sweep(cpu, ScriptedTimer(), QUICK, Journal()).run(points, None))
    assert table["reason"][:2].tolist() == ["out of memory"] * 2
    assert table["median_ms"].isna().tolist() == [True, True, False]


def test_disturbed_visits_are_timed_again_and_kept_out_of_the_median(cpu, monkeypatch):
    clock = itertools.count()
    slowness = lambda *_: 10.0 if 8 <= next(clock) < 24 else 1.0  # noqa: E731
    monkeypatch.setattr(sweep_module, "make_probe", lambda device: slowness)
    sweep = Sweep(cpu, ScriptedTimer(), Timing(passes=1, samples=1), Journal())
    samples = sweep.run(scripted_points(SMALL, cpu, slowness), None)
    assert sum(row["time_ms"] == 10 and row["disturbed"] for row in samples) == 4
    assert sum(row["attempt"] == 1 for row in samples) == 4
    assert (attention_table(samples)["median_ms"] == 1).all()


def smooth_ms(shape):
    chunk, keys = shape["prefill_chunk_size"], shape["n_decodes"] * shape["decode_kv_mean"]
    return 0.02 + 1e-5 * chunk * (shape["kv_cache_size"] + chunk / 2) + 1e-4 * keys


@pytest.mark.slow
def test_adaptive_profiling_stops_at_the_gate_or_the_budget(cpu):
    grid = Grid(chunks=list(range(16, 512, 48)), contexts=list(range(0, 2048, 128)), mixed_points=0)
    points = scripted_points(grid, cpu, smooth_ms)

    def profile(budget_s):
        sweep = Sweep(cpu, ScriptedTimer(), Timing(passes=1, samples=1, retimes=0), Journal())
        return attention_table(measure_adaptively(points, sweep, Journal(), budget_s, 5))

    table = profile(1e6)
    assert 24 <= (table["kind"] == "prefill").sum() <= 36 and len(table) < len(points) / 3
    assert table["median_ms"].tolist() == pytest.approx([smooth_ms(row) for row in table.to_dict("records")])
    assert len(profile(1e-9)) == 6
