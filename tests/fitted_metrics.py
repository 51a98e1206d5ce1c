"""Short ways from series to a history, a fit and a predicted peak."""

import tempfile
from pathlib import Path

from inferlab.prometheus.export import read_export
from inferlab.prometheus.source import read_history
from inferlab.records.tables import as_frame
from inferlab.search.capacity import find_capacity
from inferlab.search.uncertainty import widened_capacity
from inferlab.studies.calibration.metrics.fit import fit_metrics
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.learned.prometheus import MetricsSelection, PrometheusSource
from inferlab.timings.learned.settings import Gating
from inferlab.timings.learned.tables import COSTS, FIT
from inferlab.timings.learned.timings import LearnedTimings
from mock_prometheus import reply_of
from scenarios import scenario_of


def exported(series, **selection):
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "export.json")).write_text(reply_of(series))
        return read_export([str(file)], MetricsSelection(**selection))


def fetched(url, **keys):
    return read_history(PrometheusSource(prometheus=url, **keys))


def fitted(history, hosting=None, model=None, **settings):
    """The timings as they come back from their tables, and all that was fitted."""
    result = fit_metrics(history, Gating(**settings), hosting or Hosting(), model)
    fit = as_frame([result.fit | {"timings": "metrics"}], FIT)
    return LearnedTimings.of(as_frame(result.costs, COSTS), fit), result


def predicted_peak(timings, requests, objectives):
    """Of one replica, under those requests of the simulated fleet."""
    trace = requests.rename(columns={name: f"{name}_tokens" for name in ("prompt", "output", "cached")})
    trace = trace.assign(arrival_s=trace["arrival_s"] - trace["arrival_s"].iloc[0])
    scenario = scenario_of(timings, trace, objectives, replicas=1, run_if_gate_fails=True)
    return widened_capacity(find_capacity(scenario, 2000).rate_per_s, scenario)
