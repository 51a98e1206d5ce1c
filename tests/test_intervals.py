import numpy as np
import pandas as pd
import pytest
from scipy import stats

from inferlab.intervals import clustered_mean, wilson
from inferlab.latency import QUANTILES, statistics


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (3, 10), (10, 10), (81, 263)])
def test_wilson_equals_scipy(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson(successes, trials)[1:] == pytest.approx(tuple(expected), abs=1e-12)


def test_repeating_values_within_a_cluster_does_not_narrow_the_student_interval():
    values = pd.Series(np.random.default_rng(0).normal(size=7))
    repeated = values.repeat(5)
    estimate = clustered_mean(repeated, repeated.index.to_series())
    assert estimate[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_one_cluster_has_no_interval():
    estimate = clustered_mean(pd.Series([1.0, 3.0]), pd.Series([0, 0]))
    assert estimate.value == 2 and np.isnan(estimate.low)


def latency_intervals(values):
    return {
        row["statistic"]: (row["value_low_s"], row["value_high_s"]) for row in statistics("e2e_s", values)
    }


def test_the_interval_of_a_mean_latency_equals_scipy():
    values = np.random.default_rng(0).uniform(1, 2, size=7)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert latency_intervals(values)["mean"] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("count", [600, 1001, 20_000])
@pytest.mark.parametrize("name", QUANTILES)
def test_the_interval_of_a_percentile_covers_it_and_is_within_two_ranks_of_scipys(count, name):
    ranks, share = np.arange(count, dtype=float), QUANTILES[name]
    low, high = latency_intervals(ranks)[name]
    assert stats.binom.cdf(high, count, share) - stats.binom.cdf(low, count, share) >= 0.95
    assert (low, high) == pytest.approx(
        tuple(stats.quantile_test(ranks, p=share).confidence_interval()), abs=2
    )
