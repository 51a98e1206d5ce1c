from inferlab.formats.timing_tables import STEP_SHAPE
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, estimate, nullable

_TABLE = columns(timings=TEXT, tp=INT)

AUDIT = columns(
    _TABLE,
    rows=INT,
    prefill_rows=INT,
    decode_rows=INT,
    mixed_rows=INT,
    contexts=INT,
    max_chunk=nullable(INT),
    max_context=nullable(INT),
    duplicate_groups=INT,
    duplicate_spread_pct=nullable(FLOAT),
    noise_floor_pct=nullable(FLOAT),
    inversions=INT,
    worst_inversion_pct=nullable(FLOAT),
    implied_tflop_per_s=nullable(FLOAT),
    implied_bandwidth_gb_per_s=nullable(FLOAT),
    flop_share_pct=nullable(FLOAT),
    bandwidth_share_pct=nullable(FLOAT),
    possible=nullable(BOOL),
    reason=nullable(TEXT),
    note=nullable(TEXT),
    method=TEXT,
)
PREDICTIONS = columns(
    _TABLE,
    candidate=TEXT,
    protocol=TEXT,  # fit, context, beyond or points
    points=INT,  # in the training set
    draw=INT,
    prefill_chunk_size=INT,
    kv_cache_size=INT,
    measured_ms=FLOAT,
    predicted_ms=FLOAT,
)
FITS = columns(
    _TABLE,
    candidate=TEXT,
    rows_used=INT,
    duplicate_feature_groups=INT,
    fit_s=nullable(FLOAT),
    monotone_and_nonnegative=nullable(BOOL),
    reason=nullable(TEXT),
)
ABLATION = columns(
    FITS,
    fit_mape_pct=nullable(FLOAT),
    **estimate("heldout_context_mape", "_pct"),
    heldout_context_worst_pct=nullable(FLOAT),
    **estimate("beyond_range_mape", "_pct"),
    **estimate("from_48_points_mape", "_pct"),
)
CURVE = columns(_TABLE, candidate=TEXT, points=INT, **estimate("mape", "_pct"))
GATE = columns(
    _TABLE,
    passed=BOOL,
    reason=TEXT,
    heldout_context_mape_pct=nullable(FLOAT),  # of prefills, as is the limit
    limit_pct=FLOAT,
    failed_parts=nullable(TEXT),
    failed_by_drift=nullable(
        BOOL
    ),  # only whole steps failed, and the machine's change of speed explains that
    refusal=nullable(TEXT),  # why no step can be priced, even with run_if_gate_fails
    estimated=nullable(TEXT),
    doubts=nullable(TEXT),
)
GATE_PARTS = columns(
    _TABLE,
    part=TEXT,
    passed=BOOL,
    failure=nullable(TEXT),
    rows=nullable(INT),
    error_pct=nullable(FLOAT),
    limit_pct=nullable(FLOAT),
    failed_by_drift=nullable(BOOL),
)
KINDS = columns(
    _TABLE,
    kind=TEXT,
    rows=INT,
    **estimate("heldout_context_mape", "_pct"),
    unequal_mape_pct=nullable(FLOAT),
    interval_coverage_pct=nullable(FLOAT),
    reason=nullable(TEXT),
)
STEP_CHECK = columns(
    STEP_SHAPE,
    measured_ms=FLOAT,
    **estimate("predicted", "_ms"),
    error_pct=FLOAT,
    machine_slowdown_pct=nullable(FLOAT),  # of the probe, since the profile; null for imported timings
    error_without_drift_pct=nullable(FLOAT),  # with the prediction scaled by as much
)
STEP_CHECK_SUMMARY = columns(
    kind=TEXT,
    steps=INT,
    mape_pct=FLOAT,
    bias_pct=FLOAT,
    worst_pct=FLOAT,
    machine_slowdown_pct=nullable(FLOAT),
    mape_without_drift_pct=nullable(FLOAT),
    bias_without_drift_pct=nullable(FLOAT),
)
