"""`inferlab.plan`."""

import logging
import os
from collections.abc import Mapping
from typing import Any, cast

import pandas as pd

from inferlab.calls.keywords import A_FRAME, validated
from inferlab.calls.timings import open_timings, rebuilt_traffic, split_source
from inferlab.errors import InputError
from inferlab.planning.fleets import demand_of, plan_fleets
from inferlab.planning.hardware import Fitted
from inferlab.planning.settings import Plan
from inferlab.timings.learned.entry import LogSource
from inferlab.timings.learned.prometheus import PrometheusSource
from inferlab.timings.learned.timings import LearnedTimings

FITTED = "fitted"


def plan(
    *,
    model: str | os.PathLike[str] | None = None,
    trace: pd.DataFrame | str | os.PathLike[str] | None = None,
    objectives: Mapping[str, Any] | None = None,
    gpus: Mapping[str, Mapping[str, Any]] | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Estimate the fewest GPUs of each kind that hold latency objectives (SLOs), despite the estimate's error.

    Args:
        model: A Hub id, a folder or a config.json. No weights are read.
        trace: A file of requests, or a DataFrame with such a file's columns. Without one, give `prompt_tokens`,
            `output_tokens` and `rate_per_s`.
        objectives: Such as `{"ttft_s": 1, "tpot_s": 0.05}`, which 90% of the requests must meet, or
            `{"ttft_s": {"p99": 3}, "tpot_s": {"p95": 0.04}}`.
        gpus: Such as `{"h100_sxm": {"price_per_gpu_hour": 2.5}}`. By default five usual ones, without prices.
        keywords: Any other key of a plan in config/README.md, such as `rate_per_s`, `routing`, `confidence_pct`
            or `survive`. A list is a sweep. With a request `log` or `prometheus`, the plan is for more of that server.

    Returns:
        A row for each kind of GPU that will do, the best first, with the columns of the table `plan/NAME/options`.
        `gpus` is the number to order, `command` starts a replica, and `config` is JSON with the keywords under
        which `replay` gives the same numbers. `attrs["dropped"]` says why each other GPU has no row, and
        `attrs["cards_taken"]` which card each name was taken for. Without
        prices, the order is no ranking, and no row `is_recommended`. With `frontier=True`, `attrs["frontier"]` has the
        rows of `plan/NAME/frontier`. `attrs["architectures"]` says what a router, separate pools and each other engine
        would save on the first two options, unless `compare=False`. With `autoscale={"cold_start_s": 180}`, `config`
        holds the tuned policy, `saving_pct` is against the fixed fleet, and `attrs["over_time"]` follows the day.

    Raises:
        inferlab.errors.InputError: A keyword, the trace or the model cannot be used. It is a ValueError.
    """
    keywords |= {"model": model, "trace": trace, "objectives": objectives, "gpus": gpus}
    source, log_loads = None, None
    if keywords.get("log") is not None or keywords.get("prometheus") is not None:
        source, keywords = split_source(keywords)
        keywords["timings"] = FITTED
    elif keywords.get("timings"):
        raise InputError(
            "`timings` names an entry of a study's config. Give the server's request log as `log`."
        )
    stated, rows = validated(Plan, keywords), trace if isinstance(trace, pd.DataFrame) else None
    if isinstance(source, LogSource) and (not stated.states_requests() or stated.trace == source.log):
        stated, log_loads = (
            stated.model_copy(update={"trace": source.log, "layout": source.layout}),
            source.loads,
        )
    elif isinstance(source, PrometheusSource) and not stated.states_requests():
        stated, rows = (
            stated.model_copy(update={"trace": A_FRAME}),
            rebuilt_traffic(source, bool(stated.autoscale)),
        )
    demand = demand_of(stated, rows, log_loads, source.model if source else None)
    fitted = Fitted(cast(LearnedTimings, open_timings(source)), source.described_model()) if source else None
    planned = plan_fleets(stated, demand, fitted)
    options: pd.DataFrame = planned.options.to_pandas()
    options.attrs["dropped"] = {each["gpu"]: each["reason"] for each in planned.dropped}
    options.attrs["cards_taken"] = stated.cards_taken()
    options.attrs["architectures"] = planned.architectures.to_pylist()
    options.attrs["over_time"] = planned.over_time.to_pylist()
    options.attrs["frontier"] = planned.frontier.to_pylist()
    unexpected = options.attrs["dropped"].values() if options.empty else options["why_fixed"].head(1).dropna()
    for reason in dict.fromkeys(unexpected):
        logging.getLogger("inferlab").warning(reason)
    return options
