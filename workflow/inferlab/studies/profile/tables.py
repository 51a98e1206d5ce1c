from inferlab.formats.timing_tables import CONDITIONS, OPERATOR_SHAPE, RANK_HEADS, STEP_SHAPE, STEPS, TOUCHED
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable

_SAMPLE = columns(
    CONDITIONS,
    point=INT,
    visit=INT,
    attempt=INT,  # above 0 when the visit was timed again
    sample=INT,
    time_ms=nullable(FLOAT),
    reason=nullable(TEXT),
    probe_ms=FLOAT,
    disturbed=BOOL,
)
ATTENTION_SAMPLES = columns(
    STEP_SHAPE, RANK_HEADS, _SAMPLE, reference_error=nullable(FLOAT), window=nullable(INT)
)
DENSE_SAMPLES = columns(OPERATOR_SHAPE, _SAMPLE, TOUCHED, drift_probe_ms=nullable(FLOAT))
STEP_SAMPLES = columns(
    STEP_SHAPE,
    _SAMPLE,
    TOUCHED,
    drift_probe_ms=nullable(FLOAT),
    drift_ratio=nullable(FLOAT),  # 1 at the speed of the profile of that time, and more when slower or faster
)
CEILING_SAMPLES = columns(_SAMPLE, resource=TEXT, kernel=TEXT, amount=FLOAT)

PROFILED_STEPS = columns(STEPS, machine_slowdown_pct=nullable(FLOAT))  # of the probe, since the profile
CEILINGS = columns(bandwidth_gb_per_s=nullable(FLOAT), matmul_gflop_per_s=nullable(FLOAT))
QUALITY = columns(
    part=TEXT,
    points=INT,
    samples=INT,
    out_of_memory=INT,
    retimed_visits=INT,
    disturbed_points=INT,
    visit_spread_pct=nullable(FLOAT),
    reference_error=nullable(FLOAT),
    method=TEXT,
    backend=TEXT,
    slower_because=nullable(TEXT),  # on a GPU: why the engine replays no graphs
)

_RATIO = nullable(FLOAT)  # our time over the catalog's
CATALOG_SHAPES = columns(
    tp=INT,
    part=TEXT,
    operator=nullable(TEXT),
    tokens=INT,
    context=nullable(INT),
    median_ms=FLOAT,
    catalog_ms=nullable(FLOAT),
    floor_ms=FLOAT,  # at the measured ceilings
    catalog_ratio=_RATIO,
    of_ceiling_pct=FLOAT,
    estimated=nullable(TEXT),  # how the catalog's time was made, where it has no such shape
)
CATALOG_PARTS = columns(
    part=TEXT,
    shapes=INT,
    catalog_ratio=_RATIO,
    least_catalog_ratio=_RATIO,
    most_catalog_ratio=_RATIO,
    is_close=nullable(BOOL),
    of_ceiling_pct=FLOAT,
    best_of_ceiling_pct=FLOAT,
    estimated=nullable(TEXT),
    reason=nullable(TEXT),
)
CARD = columns(gpu=TEXT, bandwidth_pct=FLOAT, matmul_pct=FLOAT, is_slow=BOOL)  # of its stated peaks
