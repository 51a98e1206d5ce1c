"""The peak that a job's search predicts for the running server, and the short load that would show it."""

from typing import NamedTuple

from inferlab.records.job import Job
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import timings_of
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.serving.load import Load
from inferlab.studies.calibration import peak
from inferlab.studies.calibration.short_load import requests_of_a_load, short_trace


class ExpectedPeak(NamedTuple):
    trial: peak.Trial
    peak_per_s: float
    edge_per_s: float


def expected_peak(
    job: Job, deployments: list[Deployment], objectives: Objectives, requests: int | None = None
) -> ExpectedPeak | Row:
    """Or else the row that says why nothing can be confirmed. `requests` is the size of loads that were sent."""
    timings, traffic = timings_of(job, job.spec["timings"]), job.setting("workload", Traffic)
    trace = prepare_trace(job.input.get("file"), traffic)
    demand = Demand.of(trace, traffic, job.input.get("file"))
    scenarios = [Scenario.of(timings, each, demand, objectives) for each in deployments]
    if isinstance(predicted := peak.predicted_peak(scenarios, job.read("probes")), str):
        return {"unconfirmed": predicted}
    scenario, rate = predicted
    requests = requests or requests_of_a_load(rate, job.spec["confirm_s"] / peak.LOADS)
    trial = peak.Trial(Load.of(short_trace(trace, requests)), scenario)
    if (edge := trial.edge(rate)) is None:
        return {"predicted_per_s": rate, "unconfirmed": peak.TOO_SHORT}
    return ExpectedPeak(trial, rate, edge)
