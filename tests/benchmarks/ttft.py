"""A case's predicted TTFT against the real weights: python tests/benchmarks/ttft.py RESULTS

RESULTS is of a default run on this machine, which has the cost model of SmolLM2-135M.
"""

import statistics
import sys
from pathlib import Path

from inferlab.architecture.hub import model_folder
from inferlab.engine.loading import load_runner
from inferlab.hardware.device import open_device
from inferlab.predictors import StepCostModel
from inferlab.settings import Runtime
from inferlab.studies.dissect.measure import time_request
from inferlab.studies.dissect.settings import Deployment
from inferlab.studies.dissect.timing import Pricer

runner = load_runner(model_folder("HuggingFaceTB/SmolLM2-135M-Instruct", "weights"), open_device(Runtime()))
model = StepCostModel.load(Path(sys.argv[1], "predictor/local/cost_model.parquet"))
pricer = Pricer(model, runner.shape, Deployment(), {})
for tokens in (64, 100, 256, 400, 700, 1024, 1500, 2048):
    times = time_request(runner, list(range(tokens)), 1, 1, pricer.deployment.max_num_batched_tokens)
    measured, predicted = statistics.median(row["ttft_s"] for row in times), pricer.ttft(tokens).value
    print(
        f"{tokens} tokens: {predicted:.3f} s predicted, {measured:.3f} s measured, {predicted / measured - 1:+.1%}"
    )
