from inferlab.formats.timing_tables import CONDITIONS, OPERATOR_SHAPE, RANK_HEADS, STEP_SHAPE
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
ATTENTION_SAMPLES = columns(STEP_SHAPE, RANK_HEADS, _SAMPLE, reference_error=nullable(FLOAT))
DENSE_SAMPLES = columns(OPERATOR_SHAPE, _SAMPLE)
STEP_SAMPLES = columns(STEP_SHAPE, _SAMPLE)
CEILING_SAMPLES = columns(_SAMPLE, resource=TEXT, kernel=TEXT, amount=FLOAT)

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
)
