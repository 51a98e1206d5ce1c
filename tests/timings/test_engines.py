"""SGLang and TensorRT-LLM against measured servers, and imported experts under expert and data parallelism."""

import numpy as np
import pandas as pd
import pytest

import made_up_timings
from benchmarks import engines
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS, TIMED_GPUS
from inferlab.architecture.parallelism import Parallelism
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.step import Step
from inferlab.studies.predictor.in_one_process import gated
from inferlab.timings.catalog.experts import ExpertLayer, experts_ms
from inferlab.timings.catalog.products import TOKENS
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.checks import broken_promises
from inferlab.timings.operators.experts import spread_ms

MOE = "Qwen/Qwen3-30B-A3B"


@pytest.mark.slow
def test_the_development_rows_stay_near_their_measurements():
    rows = engines.rows_on("h200_sxm")
    found = engines.predictions(rows[rows["osl"] <= 1024])
    for _, own in found.groupby("backend"):
        assert engines.error_pct(own, "ttft").abs().median() < 20
        assert engines.error_pct(own, "tpot").abs().median() < 12


@pytest.mark.slow
@pytest.mark.parametrize("gpu", TIMED_GPUS)
@pytest.mark.parametrize("engine", ["sglang", "trtllm"])
def test_each_engine_is_priced_from_its_own_tables_on_every_gpu(engine, gpu):
    timings = CatalogTimings(gpu, *describe_model(MOE), GPUS[gpu]._replace(kernels=engine))
    read = {each["family"] for each in timings.tables() if f"/{engine}/" in each["path"]}
    assert read >= {"gemm", "context_attention", "generation_attention", "moe", "custom_allreduce"}
    assert broken_promises(timings.pricer(Parallelism(2))) == []


@pytest.mark.parametrize("groups", [2, 4, 8])
def test_dividing_whole_experts_comes_near_what_the_catalog_timed_for_that(groups):
    shape, gpu = describe_model(MOE)[0], GPUS["h200_sxm"]
    whole, timed = (experts_ms(gpu, ExpertLayer("bf16", 2048, 768, 8, 128, 1, each)) for each in (1, groups))
    assert timed.estimate is None
    for tokens in (8, 64, 512, 4096):
        whole_ms, timed_ms = (shape.layers * np.interp(tokens, TOKENS, each.ms) for each in (whole, timed))
        assert (
            1 / 1.5 < spread_ms(whole_ms, tokens, shape, Parallelism(1, groups, groups), gpu) / timed_ms < 1.5
        )


def test_imported_experts_are_shared_by_data_parallel_ranks(tmp_path):
    shape = made_up_timings.SHAPE._replace(experts=16, experts_per_token=2)
    dense = pd.read_csv(path := made_up_timings.write_llmservingsim(tmp_path) / "tp1/dense.csv")
    dense[~dense["layer"].isin(["gate_up_proj", "act_fn", "down_proj"])].to_csv(path, index=False)
    rows = [(size, touched, 500 + 40 * size) for size in (1, 4, 16, 64, 256, 1024) for touched in (2, 16)]
    pd.DataFrame(rows, columns=["tokens", "activated_experts", "time_us"]).to_csv(
        tmp_path / "tp1/moe.csv", index=False
    )
    timings = gated(*read_timings(timing_files(str(tmp_path)), shape), shape)
    step, link = Step(decodes=[100] * 32), GPUS["h100_sxm"].link(4)
    alone_ms, sliced, divided = (
        timings.pricer(Parallelism()).cost(step)[0],
        *(timings.pricer(Parallelism(1, 4, groups), link) for groups in (1, 4)),
    )
    # Four times the tokens on four times the GPUs, each of which reads a quarter of the weights.
    saved_ms = shape.layers * 0.75 * (0.5 - 0.024)
    assert sliced.cost_together([step] * 4)[0] == pytest.approx(alone_ms - saved_ms, rel=0.02)
    assert divided.cost_together([step] * 4)[0] > sliced.cost_together([step] * 4)[0]
    assert broken_promises(divided) == [] and "busiest group" in " ".join(divided.verdict.estimated)
    assert "must divide" in timings.why_not(Parallelism(1, 4, 3))
