"""Each part of a clean table is spoiled in turn, and the gate must name it."""

import numpy as np
import pandas as pd
import pytest

import made_up_timings as gpu
from inferlab.architecture.parallelism import Parallelism
from inferlab.formats.timing_tables import step_row
from inferlab.step import Chunk, Step
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.predictor.physics import Ceilings

SCRAMBLES = {
    "factors of 1 to 30": lambda ms, rng: ms * rng.uniform(1, 30, len(ms)),
    "shuffled": lambda ms, rng: rng.permutation(ms),
    "reversed": lambda ms, rng: ms[::-1],
}


def verdict_of(*tables, **options):
    return gated(*tables, gpu.SHAPE, **options).pricer(Parallelism()).verdict


def failed(verdict):
    return [each.part for each in verdict.checked if not each.passed]


def scrambled(table, rows, how):
    table = table.copy()
    table.loc[rows, "median_ms"] = SCRAMBLES[how](
        table.loc[rows, "median_ms"].to_numpy(), np.random.default_rng(0)
    )
    return table


def whole_steps(slow_kind=None):
    timed = [
        (Step(prefills=[Chunk(256, 512)]), gpu.prefill_ms(256, 512)),
        (Step(decodes=[512] * 4), gpu.decode_ms(4, 2048)),
        (Step(prefills=[Chunk(64, 0)], decodes=[128, 128]), gpu.mixed_ms(64, 0, 256)),
    ]
    rows = [
        step_row(step, 1) | {"median_ms": gpu.step_ms(ms, step.tokens(), step.logits())} for step, ms in timed
    ]
    steps = pd.DataFrame(rows)
    return steps.assign(median_ms=steps["median_ms"] * np.where(steps["kind"] == slow_kind, 1.5, 1))


def test_clean_timings_pass_in_every_part(clean_timings):
    verdict = verdict_of(*clean_timings, steps=whole_steps())
    parts = {each.part for each in verdict.checked}
    assert verdict.passed and not verdict.refusal and not verdict.estimated
    assert parts > {
        "physics",
        "decode attention",
        "mixed attention",
        "a whole mixed step",
        "the predicted step times",
    }
    assert parts > {f"the operator {name}" for name in clean_timings.dense["operator"]}


@pytest.mark.parametrize("how", SCRAMBLES)
@pytest.mark.parametrize("kind", ["prefill", "decode", "mixed"])
@pytest.mark.slow
def test_one_scrambled_kind_of_attention_fails_and_is_named(clean_timings, kind, how):
    attention, dense = clean_timings
    verdict = verdict_of(scrambled(attention, attention["kind"] == kind, how), dense)
    assert not verdict.passed and f"{kind} attention errs by" in verdict.reason
    assert set(failed(verdict)) - {"physics"} == {f"{kind} attention"}


@pytest.mark.parametrize("how", SCRAMBLES)
@pytest.mark.parametrize("operator", ["gate_up_proj", "layernorm", "embedding", "lm_head"])
@pytest.mark.slow
def test_one_scrambled_operator_fails_and_is_named(clean_timings, operator, how):
    attention, dense = clean_timings
    verdict = verdict_of(attention, scrambled(dense, dense["operator"] == operator, how))
    assert failed(verdict) == [f"the operator {operator}"] and operator in verdict.reason


def test_a_nearly_flat_operator_fails_when_shuffled_and_passes_with_a_little_noise(clean_timings):
    attention, dense = clean_timings
    is_head, sizes, rng = dense["operator"] == "lm_head", np.arange(1, 41), np.random.default_rng(0)

    def failures(times):
        head = dense[is_head].iloc[[0] * len(sizes)].assign(size=sizes, median_ms=times)
        return failed(verdict_of(attention, pd.concat([dense[~is_head], head], ignore_index=True)))

    stairs = np.where(sizes > 32, 1.25, 1) + sizes / 1e3
    assert failures(stairs) == failures(rng.normal(1, 0.02, len(sizes))) == []
    assert failures(rng.permutation(stairs)) == ["the operator lm_head"]


def test_a_sparse_table_is_not_faulted_for_its_true_bend(clean_timings):
    attention, dense = clean_timings
    sparse = dense[dense["size"].isin([1, 16, 256, 2048])]
    assert verdict_of(attention, sparse.assign(median_ms=np.maximum(sparse["size"], 256) / 1e3)).passed


@pytest.mark.parametrize("kind", ["prefill", "decode", "mixed"])
def test_whole_steps_that_their_parts_do_not_add_up_to_fail(clean_timings, kind):
    assert failed(verdict_of(*clean_timings, steps=whole_steps(kind))) == [f"a whole {kind} step"]


def gate_after_drift(timings, slowdown, seen):
    """Whole steps took `slowdown` times as long as they should, and the probe `seen` times."""
    steps = whole_steps()
    steps = steps.assign(median_ms=slowdown * steps["median_ms"], machine_slowdown_pct=100 * (seen - 1))
    return gated(*timings, gpu.SHAPE, steps=steps).gate.iloc[0]


@pytest.mark.parametrize(
    ("slowdown", "rules"), [(2.5, "measure_steps"), (0.5, "measure_attention measure_dense measure_steps")]
)
def test_whole_steps_do_not_fail_for_a_drift_that_the_probe_saw(clean_timings, slowdown, rules):
    gate = gate_after_drift(clean_timings, slowdown, 0.95 * slowdown)
    assert gate["passed"] and "the machine's speed changed" in gate["doubts"]
    assert f"--forcerun {rules}" in gate["doubts"]


@pytest.mark.parametrize("seen", [1.4, 2.2, 4])
def test_a_drift_that_the_probe_saw_only_roughly_leaves_the_timings_unvalidated(clean_timings, seen):
    gate = gate_after_drift(clean_timings, 3, seen)
    assert not gate["passed"] and gate["failed_by_drift"] and "--forcerun measure_steps" in gate["doubts"]
    assert "the machine's speed changed" in gate["reason"] and "sum of its operators" not in gate["reason"]


@pytest.mark.parametrize("seen", [1, 1.12, 0.7, np.nan])
@pytest.mark.slow
def test_a_small_or_opposite_drift_does_not_excuse_the_model(clean_timings, seen):
    gate = gate_after_drift(clean_timings, 3, seen)
    assert not gate["passed"] and not gate["failed_by_drift"] and "sum of its operators" in gate["reason"]


def test_too_few_decodes_to_judge_fail(clean_timings):
    attention, dense = clean_timings
    few = attention[(attention["kind"] != "decode") | (attention["kv_cache_size"] == 64)]
    assert "decode attention has too little data" in verdict_of(few, dense).reason


def test_products_faster_than_the_stated_peak_are_refused(clean_timings):
    tflop_per_s = 2 * 2048 * 1024 * 8192 / gpu.dense_ms(2048) / 1e9  # of the up projection
    attention, dense = clean_timings
    slow_attention = attention.assign(median_ms=10 * attention["median_ms"])
    assert verdict_of(slow_attention, dense, ceilings=Ceilings(tflop_per_s=tflop_per_s)).passed
    verdict = verdict_of(slow_attention, dense, ceilings=Ceilings(tflop_per_s=tflop_per_s / 1.6))
    assert f"gate_up_proj implies {tflop_per_s:.0f} TFLOP/s" in verdict.refusal and not verdict.passed


@pytest.mark.parametrize("operator", ["o_proj", "layernorm", "lm_head"])
def test_an_operator_in_the_wrong_unit_is_refused_without_a_stated_peak(clean_timings, operator):
    attention, dense = clean_timings
    wrong = dense.assign(median_ms=dense["median_ms"] / np.where(dense["operator"] == operator, 1e4, 1))
    assert f"{operator} implies" in verdict_of(attention, wrong).refusal


def test_an_operator_with_one_size_fails(clean_timings):
    attention, dense = clean_timings
    single = dense[(dense["operator"] != "o_proj") | (dense["size"] == 1)]
    assert failed(verdict_of(attention, single)) == ["the operator o_proj"]


@pytest.mark.parametrize(("kind", "factor"), [("prefill", 10), ("decode", 30), ("mixed", 10), ("mixed", 0.1)])
def test_a_kind_of_attention_in_another_unit_is_contradicted_by_the_others(clean_timings, kind, factor):
    attention, dense = clean_timings
    wrong = attention.assign(
        median_ms=attention["median_ms"] * np.where(attention["kind"] == kind, factor, 1)
    )
    assert failed(verdict_of(wrong, dense)) == ["the kinds of attention together"]


def test_weights_that_no_cache_holds_are_read_no_faster_than_the_stated_bandwidth(clean_timings):
    wide = gpu.SHAPE._replace(mlp_width=2**16)
    gb_per_s = 2 * 1024 * 2**17 / gpu.dense_ms(1) / 1e6  # of the up projection

    def refusal(peak):
        return gated(*clean_timings, wide, Ceilings(gb_per_s=peak, weight_bytes=2)).gate["refusal"][0]

    assert pd.isna(refusal(gb_per_s)) and "gate_up_proj implies" in refusal(gb_per_s / 2)
