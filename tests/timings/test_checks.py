"""The one set of checks, on every pricer and on pricers that are broken on purpose."""

import numpy as np
import pytest

import made_up_timings as gpu
from inferlab.architecture.link import Link
from inferlab.predictors import StepCostModel
from inferlab.step import Chunk, Step, StepPrice
from inferlab.studies.replay.forest import ForestTimer
from inferlab.timings.checks import broken_promises
from inferlab.timings.operators.pricer import OperatorPricer
from inferlab.timings.pricer import PricedSteps, StepPricer, Verdict
from made_up_timings import LinearPricer


def operator_pricer(attention, dense, tp=1):
    model = StepCostModel.fit(attention.assign(tp=tp), dense.assign(tp=tp), gpu.SHAPE, tp)
    return OperatorPricer(model, gpu.SHAPE, Link(), Verdict(True, "not judged"))


def noisy(table, seed):
    return table.assign(
        median_ms=table["median_ms"] * np.random.default_rng(seed).lognormal(0, 0.5, len(table))
    )


PRICERS = {
    "the protocol's own fast paths": lambda attention, dense: LinearPricer(),
    "clean": operator_pricer,
    "two ranks": lambda attention, dense: operator_pricer(attention, dense, tp=2),
    "no mixed steps": lambda attention, dense: operator_pricer(attention.query("kind != 'mixed'"), dense),
    "only products": lambda attention, dense: operator_pricer(
        attention, dense[dense["operator"].str.endswith("proj")]
    ),
    "noise": lambda attention, dense: operator_pricer(noisy(attention, 0), noisy(dense, 1)),
    "mixed steps that are too cheap": lambda attention, dense: operator_pricer(
        attention.assign(median_ms=attention["median_ms"].where(attention["kind"] != "mixed", 0.001)), dense
    ),
}


@pytest.mark.parametrize("name", PRICERS)
def test_every_pricer_keeps_the_promises(clean_timings, name):
    assert broken_promises(PRICERS[name](*clean_timings), steps=300) == []


class Timed(StepPricer):
    verdict = Verdict(False, "not judged")

    def __init__(self, timer):
        self._timer = timer

    @property
    def timer(self):
        return self._timer

    def price(self, step):
        ms, is_beyond = self.cost(step)
        return StepPrice(ms, ms, ms, is_beyond, ())


def test_the_forest_keeps_all_but_that_a_larger_step_costs_more(clean_timings):
    forest = ForestTimer(operator_pricer(*clean_timings), noisy(clean_timings.attention, 0), gpu.SHAPE.layers)
    assert broken_promises(Timed(forest)) == ["a larger step takes less time than a smaller one"]


class Free(LinearPricer):
    def price(self, step):
        return super().price(step)._replace(ms=0, low_ms=0)


class Falling(LinearPricer):
    def price(self, step):
        fewer = step._replace(decodes=step.decodes[:1], logit_rows=step.logits())
        return super().price(fewer if step.prefills else step)


class NeverGrowing(PricedSteps):
    def ms(self, work):
        work.grown = 0
        return super().ms(work)


class WrongShortcut(LinearPricer):
    @property
    def timer(self):
        return NeverGrowing(self)


@pytest.mark.parametrize(
    ("pricer", "said"), [(Free, "not positive"), (Falling, "takes less time"), (WrongShortcut, "fast")]
)
def test_a_broken_pricer_is_caught(pricer, said):
    (broken,) = broken_promises(pricer())
    assert said in broken


def test_two_ranks_add_two_ring_all_reduces_a_layer_and_say_so(clean_timings):
    step = Step(prefills=[Chunk(tokens=100, cached=0)])
    alone, shared = (operator_pricer(*clean_timings, tp).price(step) for tp in (1, 2))
    hop_ms = 0.02 + 100 * 1024 * 2 / 2 / 16e6
    assert shared.ms - alone.ms == pytest.approx(10 * 2 * 2 * hop_ms)
    assert "PCIe link of 16 GB/s" in shared.estimated[-1] and not alone.estimated


def test_drafts_are_priced_as_a_mixed_step_and_marked(clean_timings):
    price = operator_pricer(*clean_timings).price(Step(drafts=[Chunk(tokens=16, cached=512)] * 5))
    assert price.ms == pytest.approx(gpu.step_ms(gpu.mixed_ms(16, 512, 4 * 512), 80, 80), rel=0.01)
    assert "no verification was timed" in price.estimated[0]
