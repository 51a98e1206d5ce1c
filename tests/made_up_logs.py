"""Request logs that the simulator makes from the catalog's kernel timings, which are no sum of the learned terms."""

from functools import cache

from inferlab.records.tables import as_frame
from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.search.evaluate import evaluate
from inferlab.studies.calibration.fit import fit_requests
from inferlab.studies.replay.cell import replay_cell
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.learned.tables import COSTS, FIT
from inferlab.timings.learned.timings import LearnedTimings
from scenarios import scenario_of

LIMITS = {"max_num_seqs": 128, "max_num_batched_tokens": 2048}
LOG_COLUMNS = ["arrival_s", "prompt_tokens", "output_tokens", "ttft_s", "e2e_s"]


@cache
def _h100():
    from inferlab.architecture.described import describe_model
    from inferlab.architecture.gpus import GPUS
    from inferlab.timings.catalog.timings import CatalogTimings

    return CatalogTimings("h100", *describe_model("meta-llama/Meta-Llama-3.1-8B"), GPUS["h100_sxm"])


def traffic(**settings):
    return synthetic_trace(
        Synthetic(**{"prompt_tokens": 800, "output_tokens": 150, "spread": 0.9} | settings)
    )


def served(trace, concurrency=None, **deployment):
    return evaluate(scenario_of(_h100(), trace, concurrency=concurrency, **LIMITS | deployment)).requests


def catalog_log(**settings):
    return served(traffic(**settings))[LOG_COLUMNS]


def fitted(log, probing=None, **settings):
    """The timings as they come back from their tables, and the fit's row."""
    result = fit_requests(log, Fitting(**settings), probing)
    fit = as_frame([result.fit | {"timings": "learned"}], FIT)
    return LearnedTimings.of(as_frame(result.costs, COSTS), fit, result.held_out), result.fit


def answer(timings, trace, concurrency=None, **deployment):
    """A cell's row, and its scenario."""
    scenario = scenario_of(timings, trace, concurrency=concurrency, run_if_gate_fails=True, **deployment)
    return replay_cell(scenario).run, scenario
