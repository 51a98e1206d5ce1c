"""The peak that a job's search predicts for the running server, and the short load that would show it."""

from typing import NamedTuple

from inferlab.records.job import Job
from inferlab.records.tables import Row
from inferlab.scenario.basis import basis_of
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.settings import Deployment, Workload
from inferlab.scenario.sources import timings_of
from inferlab.scenario.workload import prepare_trace
from inferlab.studies.calibration import peak


class ExpectedPeak(NamedTuple):
    trial: peak.Trial
    peak_per_s: float
    edge_per_s: float


def expected_peak(
    job: Job, deployments: list[Deployment], objectives: Objectives, requests: int | None = None
) -> ExpectedPeak | Row:
    """Or else the row that says why nothing can be confirmed. `requests` is the size of loads that were sent."""
    timings = timings_of(job, job.spec["timings"])
    predicted = peak.predicted_peak([basis_of(timings, each) for each in deployments], job.read("probes"))
    if isinstance(predicted, str):
        return {"unconfirmed": predicted}
    basis, rate = predicted
    trace = prepare_trace(job.input.get("file"), job.setting("workload", Workload))
    short = peak.short_trace(trace, requests or peak.requests_of_a_load(rate, job.spec["confirm_s"]))
    trial = peak.Trial(short, basis, objectives)
    if (edge := trial.edge(rate)) is None:
        return {"predicted_per_s": rate, "unconfirmed": peak.TOO_SHORT}
    return ExpectedPeak(trial, rate, edge)
