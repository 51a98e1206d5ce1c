import pickle

import pandas as pd
import pytest

import made_up_timings as gpu
from inferlab.errors import InputError
from inferlab.predictors.step_cost import COST_MODEL, StepCostModel
from inferlab.records.tables import as_frame, write_table


@pytest.fixture
def timings(clean_timings):
    return clean_timings


@pytest.mark.parametrize(
    ("prefills", "decodes", "attention_ms"),
    [
        ([(300, 700)], [], gpu.prefill_ms(300, 700)),
        ([], [100, 900, 2000], gpu.decode_ms(3, 3000)),
        ([(512, 100)], [1000] * 6, gpu.mixed_ms(512, 100, 6000)),
        ([(128, 0), (512, 900)], [], gpu.prefill_ms(512, 900) + gpu.prefill_ms(128, 0) - 0.01),
    ],
)
def test_a_step_costs_the_sum_of_its_operators(timings, prefills, decodes, attention_ms, tmp_path):
    tokens, sequences = sum(chunk for chunk, _ in prefills) + len(decodes), len(prefills) + len(decodes)
    model = StepCostModel.fit(*timings, gpu.SHAPE, 1)
    price = model.price(prefills, decodes)
    assert price.ms == pytest.approx(gpu.step_ms(attention_ms, tokens, sequences), rel=0.01)
    assert price.low_ms <= price.ms <= price.high_ms and not price.extrapolating and not price.estimated
    write_table(tmp_path / "model.parquet", COST_MODEL, model.rows(), {"format": 1})
    assert StepCostModel.load(tmp_path / "model.parquet").price(prefills, decodes) == price


def test_it_says_when_it_extrapolates(timings):
    assert StepCostModel.fit(*timings, gpu.SHAPE, 1).price(decodes=[9000]).extrapolating


def test_what_the_timings_lack_is_estimated_and_marked(timings):
    attention, dense = timings
    model = StepCostModel.fit(
        attention.query("kind != 'mixed'"), dense.query("operator != 'lm_head'"), gpu.SHAPE, 1
    )
    price = model.price([(512, 100)], [1000])
    summed_ms = gpu.step_ms(gpu.prefill_ms(512, 100) + gpu.decode_ms(1, 1000), 513, 2)
    assert price.ms == pytest.approx(summed_ms + 3 * gpu.dense_ms(2), rel=0.01)  # a head of four QKV widths
    assert len(price.estimated) == 2


@pytest.mark.parametrize(
    ("prefills", "decodes", "notes"), [([(9, 0)], [], 1), ([], [9], 1), ([(9, 0)], [9], 2)]
)
def test_layers_with_a_window_are_marked_in_every_kind_of_step(timings, prefills, decodes, notes):
    attention, dense = timings
    model = StepCostModel.fit(
        attention.query("kind != 'mixed'"), dense, gpu.SHAPE._replace(short_layers=5), 1
    )
    estimated = model.price(prefills, decodes).estimated
    assert len(estimated) == notes and estimated[0].startswith("5 of 10 layers have a window")
    assert len(model.estimates(model.parts)) == 2


@pytest.mark.parametrize(
    ("without", "shape", "message"),
    [
        ("decode", gpu.SHAPE, "lacks decode attention"),
        ("down_proj", gpu.SHAPE, "down projection"),
        ("", gpu.SHAPE._replace(experts=8), "the experts"),
        ("", None, "names no model"),
    ],
)
def test_what_cannot_be_estimated_is_refused_and_never_free(timings, without, shape, message):
    attention, dense = timings
    model = StepCostModel.fit(
        attention[attention["kind"] != without], dense[dense["operator"] != without], shape, 1
    )
    with pytest.raises(InputError, match=message):
        model.price([(16, 0)])


@pytest.mark.parametrize(
    ("without", "named"),
    [
        (["embedding"], "the embedding"),
        (["final_layernorm"], "the final norm"),
        (
            ["layernorm", "post_attention_layernorm", "final_layernorm", "embedding"],
            "the norm before the MLP",
        ),
        (["rotary_emb"], "the rotary embedding"),
        (["act_fn"], "the MLP's activation"),
        (["sampler"], "the sampler"),
    ],
)
def test_a_small_operator_that_was_not_timed_is_estimated_and_named(timings, without, named):
    attention, dense = timings
    whole = StepCostModel.fit(attention, dense, gpu.SHAPE, 1).price(decodes=[100])
    price = StepCostModel.fit(attention, dense[~dense["operator"].isin(without)], gpu.SHAPE, 1).price(
        decodes=[100]
    )
    # The made-up operators all take as long, so a stand-in that cost nothing would be at least 1% short.
    assert price.ms == pytest.approx(whole.ms, rel=0.005)
    assert named in price.estimated[0] and price.high_ms > whole.high_ms


def test_with_only_products_timed_the_rest_moves_its_bytes_at_their_speed(timings):
    attention, dense = timings
    model = StepCostModel.fit(attention, dense[dense["operator"].str.contains("proj|head")], gpu.SHAPE, 1)
    ms_a_byte = gpu.dense_ms(1) / (1024 * 6144 * 2)
    norm_ms = model.parts["estimated_mlp_norm"].fitted.scalar()(size=1000)[0]
    assert norm_ms == pytest.approx(0.002 + 1000 * 2 * 1024 * 2 * ms_a_byte, rel=0.01)
    assert "from the speed of memory" in model.price(decodes=[9]).estimated[0]


def test_an_operator_timed_at_one_degree_stands_for_another_only_if_ranks_do_not_split_it(timings):
    attention, dense = timings

    def at_two_ranks(without):
        both = pd.concat([dense, dense[dense["operator"] != without].assign(tp=2)])
        return StepCostModel.fit(attention.assign(tp=2), both, gpu.SHAPE, 2)

    assert at_two_ranks("layernorm").price(decodes=[9]).estimated == ("layernorm is taken from TP 1",)
    assert "down projection" in at_two_ranks("down_proj").refusal


def test_a_table_stored_without_bounds_on_mixed_steps_keeps_its_prices(timings):
    attention, dense = timings
    cheap = attention.assign(median_ms=attention["median_ms"].where(attention["kind"] != "mixed", 0.001))
    model = StepCostModel.fit(cheap, dense, gpu.SHAPE, 1)
    stored = StepCostModel.from_table(
        as_frame(model.rows(), COST_MODEL).drop(columns="bounds_mixed_steps"), 1
    )
    assert stored.price([(512, 4096)], [64]).ms == pytest.approx(gpu.step_ms(0.001, 513, 2), rel=0.01)
    assert model.price([(512, 4096)], [64]).ms >= model.price([(512, 4096)]).ms
    assert pickle.loads(pickle.dumps(model)).price([(9, 0)]) == model.price([(9, 0)])


def test_the_parts_functions_take_their_variables_in_the_released_order(timings):
    functions = StepCostModel.fit(*timings, gpu.SHAPE, 1).step_functions
    layers = gpu.SHAPE.layers
    assert functions["prefill"](256, 512)[0] == pytest.approx(layers * gpu.prefill_ms(256, 512), rel=0.01)
    assert functions["decode"](0, 0, 4, 2048, 512)[0] == pytest.approx(
        layers * gpu.decode_ms(4, 2048), rel=0.01
    )
    assert functions["lm_head"](0, 0, 0, 0, 0, 8)[0] == pytest.approx(gpu.dense_ms(8), rel=0.01)
