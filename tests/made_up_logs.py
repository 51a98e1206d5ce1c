"""Request logs that the simulator makes from the catalog's kernel timings, which are no sum of the learned terms."""

from functools import cache

from inferlab.scenario.basis import basis_of

from inferlab.records.tables import as_frame
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.trace import synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.search.simulate import simulate
from inferlab.studies.calibration.fit import fit_requests
from inferlab.studies.replay.cell import replay_cell
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.learned.tables import COSTS, FIT
from inferlab.timings.learned.timings import LearnedTimings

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
    basis = basis_of(_h100(), Deployment(**LIMITS | deployment))
    return simulate(trace, basis.server(), basis.pricer, concurrency).requests


def catalog_log(**settings):
    return served(traffic(**settings))[LOG_COLUMNS]


def fitted(log, probing=None, **settings):
    """The timings as they come back from their tables, and the fit's row."""
    result = fit_requests(log, Fitting(**settings), probing)
    fit = as_frame([result.fit | {"timings": "learned"}], FIT)
    return LearnedTimings.of(as_frame(result.costs, COSTS), fit), result.fit


def answer(timings, trace, concurrency=None, **deployment):
    """A cell's row, and what it rests on."""
    basis = basis_of(timings, Deployment(run_if_gate_fails=True, **deployment))
    return replay_cell(trace, basis, concurrency).run, basis
