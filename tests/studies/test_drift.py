import pandas as pd
import pytest

from inferlab.simulator.basis import basis_of
from inferlab.simulator.settings import Deployment
from inferlab.simulator.simulate import simulate
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.replay.analyze import compare
from inferlab.studies.replay.drift import machine_slowdown_pct, replay_with_drift
from made_up_timings import SHAPE

# The second visit was disturbed and timed again. Its many samples must not count.
PROFILED = pd.DataFrame(
    [(0, 0, 0, 1.0, 2.0), *[(1, 0, 0, 3.0, 9.0)] * 5, (1, 0, 1, 1.0, 2.0)],
    columns=["point", "visit", "attempt", "probe_ms", "drift_probe_ms"],
)


def test_the_slowdown_is_against_the_visits_that_were_kept():
    measured = pd.DataFrame({"probe_ms": [1.5], "drift_probe_ms": [2.6]})
    assert machine_slowdown_pct(measured, PROFILED) == pytest.approx(30)
    assert machine_slowdown_pct(measured, PROFILED.drop(columns="drift_probe_ms")) == pytest.approx(50)


@pytest.mark.parametrize(("probe_pct", "left_pct"), [(30, 0), (0, -23.1)])
def test_drift_is_told_from_error(clean_timings, probe_pct, left_pct):
    """A burst on a machine that is 30% slower takes 30% longer, whether or not the probe saw why."""
    basis = basis_of(gated(*clean_timings, SHAPE), Deployment(max_num_seqs=4))
    trace = pd.DataFrame(
        {"arrival_s": [0.0] * 12, "prompt_tokens": 300, "output_tokens": 20, "prefix_hashes": None}
    )
    requests = simulate(trace, basis.server(), basis.pricer).requests.assign(
        forest_ttft_s=None, forest_e2e_s=None
    )
    requests = requests.astype({"forest_ttft_s": float, "forest_e2e_s": float})
    measured = trace.assign(measured_ttft_s=1.3 * requests["ttft_s"], measured_e2e_s=1.3 * requests["e2e_s"])
    rows = compare("cell", requests, measured, replay_with_drift(trace, basis, None, probe_pct))
    means = pd.DataFrame(rows).query("statistic == 'mean'")
    assert means["error_pct"].tolist() == pytest.approx([-23.1] * 3, abs=0.1)
    assert means["error_without_drift_pct"].tolist() == pytest.approx([left_pct] * 3, abs=0.1)
