"""`moe.csv`, in both layouts."""

import numpy as np
import pandas as pd
import pytest

import made_up_timings as gpu
from inferlab.architecture.routing import SKEW, experts_touched
from inferlab.errors import InputError
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.predictors import StepCostModel

SHAPE = gpu.SHAPE._replace(experts=16, experts_per_token=2, mlp_width=2 * 512)
SIZES = [1, 4, 64, 1024]


@pytest.fixture
def folder(tmp_path):
    dense = pd.read_csv(path := gpu.write_llmservingsim(tmp_path) / "tp1/dense.csv")
    dense[~dense["layer"].isin(["gate_up_proj", "act_fn", "down_proj"])].to_csv(path, index=False)
    return tmp_path


def model_of(folder, shape=SHAPE):
    return StepCostModel.fit(*read_timings(timing_files(str(folder)), shape), shape, 1)


def test_experts_touched_are_those_of_drawn_tokens():
    rng, popularity = np.random.default_rng(0), np.arange(1, 65) ** -SKEW
    draws = [rng.choice(64, 4, replace=False, p=popularity / popularity.sum()) for _ in range(4000)]
    drawn = np.mean([len(np.unique(step)) for step in np.reshape(draws, (-1, 8 * 4))])
    assert experts_touched(64, 4, [1, 8, 10**5]) == pytest.approx([4, drawn, 64], rel=0.04)


def test_llmservingsims_experts_are_priced_by_those_that_a_step_touches(folder):
    assert "its profile lacks the experts" in model_of(folder).refusal
    rows = [
        (size, touched, 100 * touched + size)
        for size in SIZES
        for touched in (2, 8, 16)
        if touched <= 2 * size
    ]
    pd.DataFrame(rows, columns=["tokens", "activated_experts", "time_us"]).to_csv(
        folder / "tp1/moe.csv", index=False
    )
    model = model_of(folder)
    for size, touched in ((1, 2), (4, experts_touched(16, 2, 4)), (1024, 16)):
        assert model.function("moe")(size=size)[0] == pytest.approx(
            10 * (100 * touched + size) / 1e3, rel=0.01
        )
    assert any("uneven routing" in each for each in model.price(decodes=[9]).estimated)
    with pytest.raises(InputError, match="at most 16 experts"):
        model_of(folder, SHAPE._replace(experts=64))


def test_frontiers_experts_are_priced_from_the_rows_without_expert_parallelism(folder):
    rows = [
        {"num_tokens": size, "num_experts": 16, "router_topk": 2, "expert_parallel_size": ep}
        | {
            "time_stats.moe_grouped_gemm.median": (1 + size / 100) / ep,
            "time_stats.moe_shuffling.median": 0.5,
        }
        for size in SIZES
        for ep in (1, 4)
    ]
    pd.DataFrame(rows).to_csv(folder / "moe.csv", index=False)
    functions = model_of(folder).step_functions
    assert functions["moe_grouped_gemm"](size=64)[0] == pytest.approx(16.4, rel=0.01)
    assert functions["moe_shuffling"](size=64)[0] == pytest.approx(5, rel=0.01)
    with pytest.raises(InputError, match="no row whose num_experts is 32"):
        model_of(folder, SHAPE._replace(experts=32))


def test_frontiers_head_runs_once_and_what_the_model_lacks_not_at_all(folder):
    pd.DataFrame({"tokens": SIZES, "activated_experts": [2, 8, 16, 16], "time_us": 100}).to_csv(
        folder / "tp1/moe.csv", index=False
    )
    (folder / "tp1/per_sequence.csv").unlink()
    more = pd.DataFrame({"num_tokens": SIZES, "time_stats.lm_head_linear.median": 2.0})
    more.to_csv(folder / "linear_op.csv", index=False)
    model = model_of(folder)
    assert model.function("lm_head_linear")(size=1)[0] == pytest.approx(2, rel=0.01)
    assert "lm_head" not in model.parts
    unused = {f"time_stats.{name}.median": 5.0 for name in ("mtp_fusion_proj", "mlp_up_proj", "mlp_act")}
    more.assign(**unused).to_csv(folder / "linear_op.csv", index=False)
    assert model_of(folder).price(decodes=[9]).ms == model.price(decodes=[9]).ms
