import numpy as np
import pandas as pd
import pytest
from scipy import stats

from inferlab.intervals import clustered_mean, wilson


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
