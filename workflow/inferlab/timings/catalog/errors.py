"""How far the catalog's estimates can be off, as the factors within which nine measurements in ten lie."""

from typing import NamedTuple


class Ratios(NamedTuple):
    ttft: float
    tpot: float


# A server's mean TTFT and TPOT, for the model that is predicted worst when it is left out of the fit. The runs of one
# model err alike, so a share of all runs would promise too much for the next model. `tests/benchmarks/overheads.py`
# measures vLLM's, and `tests/benchmarks/engines.py` the others', whose two models each give no ground for a
# smaller error in TTFT than vLLM's.
ENGINE_RATIOS = {"vllm": Ratios(1.69, 1.22), "sglang": Ratios(1.7, 1.35), "trtllm": Ratios(1.69, 1.54)}
# A kernel that is scaled from another shape or worked out from the GPU's peaks (`tests/benchmarks/gpus.py steps`), and
# experts that are (`tests/benchmarks/planning.py missing`).
ESTIMATE_RATIO, EXPERTS_ESTIMATE_RATIO = 1.4, 2.0
