"""The peak that a search predicts for the running server, and the load that can test it."""

import math
from dataclasses import replace
from typing import NamedTuple

from inferlab.intervals import Estimate
from inferlab.records.job import Job
from inferlab.records.tables import Row, records
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import timings_of
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.search.capacity import find_capacity
from inferlab.studies.calibration.peak_load import SCREENED, PeakLoad, telling_load

LEAST_LOADS, USUAL_LOADS = 2, 5


class ExpectedPeak(NamedTuple):
    scenario: Scenario
    peak_per_s: float
    load: PeakLoad
    edge_per_s: float
    """Up to which the load's replay is sustained."""

    def lasting_per_s(self, rate: float) -> Estimate | None:
        """The peak of a server that only just sustains the load at that rate."""
        return self.load.at_rate(rate).lasting_per_s(self.scenario)

    def load_s(self) -> float:
        return self.load.at_rate(self.edge_per_s).duration_s(self.scenario)


def ample_confirm_s(load_s: float) -> int:
    return 10 * math.ceil(USUAL_LOADS * load_s / 10)


def _as_a_guide(scenario: Scenario) -> Scenario:
    """Real loads need no validated model, so one that the search refused still says where to begin."""
    return replace(scenario, deployment=scenario.deployment.model_copy(update={"run_if_gate_fails": True}))


def expected_peak(
    scenario: Scenario, peak_per_s: float, confirm_s: float, sent: PeakLoad | None = None
) -> ExpectedPeak | None:
    """None where no load can tell."""
    scenario = _as_a_guide(scenario)
    load = sent or telling_load(scenario, peak_per_s, confirm_s / USUAL_LOADS)
    edge = load and load.edge_per_s(scenario)
    return ExpectedPeak(scenario, peak_per_s, load, edge) if load and edge else None


def _is_the_running_server(scenario: Scenario) -> bool:
    own, limits = scenario.server, scenario.timings.host.limits
    return bool(limits and (own.replicas, own.max_num_seqs, own.max_num_batched_tokens) == (1, *limits[:2]))


def _peak_of(scenario: Scenario, answer: Row) -> float | None:
    if answer["sustained"]:
        return float(answer["rate_per_s"])
    guide, load = _as_a_guide(scenario), scenario.demand.load
    is_served = not guide.server.rejections(load.prompt_tokens, load.output_tokens).all()
    if not (scenario.why_not() and not guide.why_not() and is_served):
        return None
    rate = find_capacity(guide, SCREENED).rate_per_s
    return rate.value if rate else None


def predicted_peak(
    job: Job, deployments: list[Deployment], objectives: Objectives
) -> tuple[Scenario, float] | str:
    """Of the configuration that is the running server's. Or else why there is nothing to confirm."""
    timings, traffic = timings_of(job, job.spec["timings"]), job.setting("workload", Traffic)
    demand = Demand.of(prepare_trace(job.input.get("file"), traffic), traffic, job.input.get("file"))
    probes = job.read("probes")
    for deployment, answer in zip(deployments, records(probes[probes["is_answer"]]), strict=True):
        if _is_the_running_server(scenario := Scenario.of(timings, deployment, demand, objectives)):
            return (scenario, rate) if (rate := _peak_of(scenario, answer)) else "no peak was predicted"
    return "none of the search's configurations is the running server's"
