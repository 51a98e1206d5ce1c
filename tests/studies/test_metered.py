import numpy as np
import pandas as pd
import pytest

from inferlab.scenario.objectives import Objectives
from inferlab.studies.replay.metered import as_metered

SCRAPED = pd.DataFrame({"ttft_edges": [[0.5, 1, 2.5, float("inf")]]})
HISTOGRAMS = pd.DataFrame({"ttft_counts": [np.array([50, 5, 5, 0]), np.array([10, 15, 10, 5])]})
TIMELINE = pd.DataFrame({"replicas": [1, 3], "tpot_s": [0.02, 0.07]})


@pytest.mark.parametrize(
    ("ttft_s", "low_pct", "high_pct", "misses"),
    [
        (1, 80, 80, True),
        (2, 80, 95, False),
        (0.1, 0, 60, True),
        (9, 95, 100, False),
        ({"p99": 2}, 80, 95, True),
    ],
)
def test_a_miss_is_stated_only_where_the_buckets_prove_it(ttft_s, low_pct, high_pct, misses):
    assert as_metered(SCRAPED, HISTOGRAMS, TIMELINE, Objectives(ttft_s=ttft_s)) == {
        "measured_mean_replicas": 2,
        "measured_most_replicas": 3,
        "measured_worst_tpot_s": 0.07,
        "measured_ttft_within_low_pct": low_pct,
        "measured_ttft_within_high_pct": high_pct,
        "misses_ttft": misses,
    }
