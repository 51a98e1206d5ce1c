from inferlab.prometheus.names import COUNTERS, GAUGES, HISTOGRAMS
from inferlab.records.schema import BOOL, FLOAT, FLOATS, INT, TEXT, columns, nullable

SCRAPED = columns(
    engine=TEXT,
    served_model=TEXT,
    start_s=FLOAT,  # Unix time
    step_s=FLOAT,
    steps=INT,
    stride=INT,  # the steps that a row of the histograms spans
    kv_tokens=nullable(INT),
    speculates=BOOL,
    resets=INT,
    gaps=INT,
    **{
        f"{name}_edges": FLOATS for name in HISTOGRAMS
    },  # the buckets' upper ends, but for the last, which has none
)
# One replica in one step: what its counters gained, and its gauges at the end. A metric that is missing is null.
INTERVALS = columns(
    replica=TEXT,
    step=INT,
    is_whole=BOOL,  # it was scraped throughout, and did not restart
    **dict.fromkeys([*COUNTERS, *GAUGES], nullable(FLOAT)),
)
# One replica in the stride that begins with that step: what each bucket gained.
BUCKETS = columns(replica=TEXT, step=INT, **{f"{name}_counts": FLOATS for name in HISTOGRAMS})
