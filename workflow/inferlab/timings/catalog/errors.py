"""How far the catalog's estimates can be off. `tests/benchmarks/catalog.py fit` gives the first two."""

# Nine measured means in ten lie within these factors of an estimate whose constants were fitted to other models.
TTFT_RATIO, TPOT_RATIO = 1.45, 1.25
# The same for a kernel that is scaled from another shape or worked out from the GPU's peaks, and for experts that
# are. `tests/benchmarks/gpus.py steps` and `planning.py missing` measure them.
ESTIMATE_RATIO, EXPERTS_ESTIMATE_RATIO = 1.4, 2.0
