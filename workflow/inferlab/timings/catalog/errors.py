"""How far the catalog's estimates can be off, as the factors within which nine measurements in ten lie."""

from typing import NamedTuple


class Ratios(NamedTuple):
    ttft: float
    tpot: float


# A server's mean TTFT and TPOT, for the model that is predicted worst when it is left out of the fit. The runs of one
# model err alike, so a share of all runs would promise too much for the next model. `tests/benchmarks/overheads.py`
# measures vLLM's, and `tests/benchmarks/engines.py` the others'. TensorRT-LLM's two models give no ground for a
# smaller error in TTFT than vLLM's. SGLang's are how far GLM-5's prefills and decodes came out too fast.
ENGINE_RATIOS = {"vllm": Ratios(1.69, 1.22), "sglang": Ratios(2.4, 1.6), "trtllm": Ratios(1.69, 1.54)}
ENGINE_DOUBTS = {
    "sglang": "SGLang's TTFT came out about 40% below what was measured on B200s, so load-test it before you order",
    "trtllm": "TensorRT-LLM's TTFT was compared with two models only, and for one came out twice what was measured",
}
# A kernel that is scaled from another shape or worked out from the GPU's peaks (`tests/benchmarks/gpus.py steps`), and
# experts that are (`tests/benchmarks/planning.py missing`).
ESTIMATE_RATIO, EXPERTS_ESTIMATE_RATIO = 1.4, 2.0
EXTRAPOLATED = "this is an extrapolation"
