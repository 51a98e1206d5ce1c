"""Short ways to a scenario or a replay."""

from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.search.simulate import simulate
from inferlab.serving.load import Load
from inferlab.serving.server import SimulatedServer
from inferlab.timings.learned.costs import Costs, StepsSeen
from inferlab.timings.learned.timings import LearnedTimings
from inferlab.timings.pricer import Verdict
from inferlab.timings.settings import ServerLimits

LINEAR_COSTS = Costs(
    **dict.fromkeys(Costs._fields, 0.0) | {"step": 5, "token": 0.05, "decode": 0.01, "cached": 1e-4}
)
# A made-up server whose steps are timed by compiled code, so that a search on it is quick.
LINEAR = LearnedTimings(
    "linear",
    LINEAR_COSTS,
    (),
    (),
    ServerLimits(128, 2048),
    False,
    StepsSeen(2**20, 2**20, 2**22),
    Verdict(True, ""),
)


def scenario_of(timings, trace=None, objectives=None, drafter=None, **keys):
    """`trace` is a prepared one, or None for synthetic traffic. `keys` are those of a cell."""
    traffic = Traffic(**{name: keys.pop(name) for name in Traffic.model_fields if name in keys})
    source = None if trace is None else "the trace"
    demand = Demand.of(prepare_trace(None, traffic) if trace is None else trace, traffic, source)
    objectives = Objectives(**objectives) if isinstance(objectives, dict) else objectives
    return Scenario.of(timings, Deployment(**keys), demand, objectives, drafter)


def server_of(**keys):
    return SimulatedServer(
        **{"max_num_seqs": 128, "max_num_batched_tokens": 2048, "routing": "round_robin"} | keys
    )


def replayed(trace, server, pricer, concurrency=None):
    return simulate(Load.of(trace), server, pricer.timer, concurrency)
