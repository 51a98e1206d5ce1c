"""`inferlab.plan`."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from inferlab.calls.keywords import validated
from inferlab.planning.fleets import plan_fleets
from inferlab.planning.settings import Plan


def plan(
    *,
    model: str | os.PathLike[str],
    trace: pd.DataFrame | str | os.PathLike[str] | None = None,
    objectives: Mapping[str, Any] | None = None,
    gpus: Mapping[str, Mapping[str, Any]] | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Estimate the fewest GPUs of each kind that serve a model to some traffic within latency objectives (SLOs).

    Args:
        model: A Hub id, a folder or a config.json. No weights are read.
        trace: A file of requests, or a DataFrame with such a file's columns. Without one, give `prompt_tokens`,
            `output_tokens` and `rate_per_s`.
        objectives: Such as `{"ttft_s": 1, "tpot_s": 0.05}`, which 90% of the requests must meet, or
            `{"ttft_s": {"p99": 3}, "tpot_s": {"p95": 0.04}}`.
        gpus: Such as `{"h100_sxm": {"price_per_gpu_hour": 2.5}}`. By default five usual ones, without prices.
        keywords: Any other key of a plan in config/README.md, such as `rate_per_s`, `routing` or `max_gpus`. A list
            is a sweep.

    Returns:
        A row for each kind of GPU that will do, the best first, with the columns of the table `plan/NAME/options`.
        `gpus` is the number to order, `command` starts a replica, and `config` is JSON with the keywords under
        which `replay` gives the same numbers. `attrs["dropped"]` says why each other GPU has no row.

    Raises:
        inferlab.errors.InputError: A keyword, the trace or the model cannot be used. It is a ValueError.
    """
    stated = validated(
        Plan, keywords | {"model": model, "trace": trace, "objectives": objectives, "gpus": gpus}
    )
    table, dropped = plan_fleets(stated, trace if isinstance(trace, pd.DataFrame) else None)
    options: pd.DataFrame = table.to_pandas()
    options.attrs["dropped"] = {each["gpu"]: each["reason"] for each in dropped}
    for each in dropped if options.empty else ():
        logging.getLogger("inferlab").warning(each["reason"])
    return options
