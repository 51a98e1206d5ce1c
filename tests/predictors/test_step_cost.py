import pytest

import made_up_timings as gpu
from inferlab.errors import InputError
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.predictors.step_cost import COST_MODEL, StepCostModel
from inferlab.records.tables import write_table


@pytest.fixture(scope="module")
def timings(tmp_path_factory):
    return read_timings(timing_files(str(gpu.write_llmservingsim(tmp_path_factory.mktemp("gpu")))))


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
    layer = attention_ms + 6 * gpu.dense_ms(tokens)  # the norm runs twice
    model = StepCostModel.fit(*timings, gpu.SHAPE, 1)
    price = model.price(prefills, decodes)
    assert price.ms == pytest.approx(10 * layer + gpu.dense_ms(tokens) + gpu.dense_ms(sequences), rel=0.01)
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
    layer = gpu.prefill_ms(512, 100) + gpu.decode_ms(1, 1000) + 6 * gpu.dense_ms(513)
    assert price.ms == pytest.approx(10 * layer + gpu.dense_ms(513) + 4 * gpu.dense_ms(2), rel=0.01)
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
        ("decode", gpu.SHAPE, "lack decode attention"),
        ("down_proj", gpu.SHAPE, "down projection"),
        ("", gpu.SHAPE._replace(experts=8), "the experts"),
        ("", None, "name no model"),
    ],
)
def test_what_cannot_be_estimated_is_refused_and_never_free(timings, without, shape, message):
    attention, dense = timings
    model = StepCostModel.fit(
        attention[attention["kind"] != without], dense[dense["operator"] != without], shape, 1
    )
    with pytest.raises(InputError, match=message):
        model.price([(16, 0)])
