"""The README's accuracy, on a sample of the measured vLLM runs that come with the catalog.

The limits are the published figures of all 466 runs, widened only by the chance of drawing a worse sample. None of
them comes from this sample. `python tests/benchmarks/catalog.py test DATA` scores every run.
"""

import pandas as pd
import pytest
from scipy.stats import hypergeom

from benchmarks.catalog import METRICS, error_pct, held_out_set, is_in_interval, predict

RUNS, SAMPLED_RUNS = 466, 150
# From docs/benchmarks.md.
MEDIAN_ERROR_PCT = {"ttft": 13.1, "tpot": 5.5}
IN_INTERVAL_PCT = {"ttft": 93, "tpot": 94}


def most_misses(missed_pct):
    """If that share of all runs miss, 99 samples in 100 have at most this many misses."""
    return hypergeom.ppf(0.99, RUNS, round(RUNS * missed_pct / 100), SAMPLED_RUNS)


pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sample(catalog):
    runs = held_out_set()
    assert len(runs) == RUNS
    runs = runs.sample(SAMPLED_RUNS, random_state=0)
    return runs.join(pd.DataFrame(map(predict, runs.to_dict("records")), runs.index))


def test_every_run_is_answered(sample):
    assert sample[["ttft_s", "tpot_s"]].notna().all(axis=None), set(sample.get("refusal", []))


@pytest.mark.parametrize("metric", METRICS)
def test_half_of_the_runs_are_within_the_published_median_error(sample, metric):
    errors = error_pct(sample, metric).abs()
    misses = (errors > MEDIAN_ERROR_PCT[metric]).sum()
    assert misses <= most_misses(50), f"The sample's median error is {errors.median():.1f}%."


@pytest.mark.parametrize("metric", METRICS)
def test_the_intervals_hold_the_published_share_of_the_runs(sample, metric):
    misses = (~is_in_interval(sample, metric)).sum()
    assert misses <= most_misses(100 - IN_INTERVAL_PCT[metric])
