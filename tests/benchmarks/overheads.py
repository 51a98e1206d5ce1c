"""Fits the constants of serving/overheads.py to the sweeps and the closed-loop development set together.

python tests/benchmarks/overheads.py DATA_FOLDER [ROUNDS]

It starts from the constants that the source has, and ends with the errors of runs that were left out of the fit.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks import catalog, sweeps
from inferlab.serving.overheads import VLLM_OVERHEADS

# The constants that are fitted, and how far each is moved to find its effect.
NUDGES = pd.Series(
    {
        "layer_us": 2,
        "sample_us": 2,
        "throttling_pct": 2,
        "step_us": 150,
        "sequence_us": 2,
        "admission_us": 80,
        "launch_us": 8,
        "request_ms": 1.5,
        "prompt_token_us": 1,
        "output_token_us": 10,
    }
)
MOST_NUDGES = 2
# By how little each varies between like runs. The first two are the development set's means.
WEIGHTS = {"ttft": 1, "tpot": 3, "ttft_p50_ms": 1, "ttft_p90_ms": 1, "ttft_p99_ms": 0.5, "tpot_mean_ms": 6}
TYPICAL_ERROR = 0.15
SLOWER = 1.03


def with_values(values):
    return VLLM_OVERHEADS._replace(**values.to_dict())


def closed_loops(data):
    """How the Qwen rows were loaded is not stated, and the rows of 512 users ran under a sequence cap that is not
    stated either. Long answers take most of the time and tell nothing more."""
    rows = catalog.development_set(data)
    return rows[(rows["model_path"] != catalog.QWEN) & (rows["osl"] <= 1024) & (rows["batch_size"] < 512)]


def swept_runs(data):
    return pd.concat([sweeps.measured_runs(data), sweeps.measured_runs(data, "closed")])


def by_group(errors, groups):
    return errors.set_index(groups.rename("group"), append=True).rename_axis(columns="statistic").stack()


def closed_loop_ratios(rows, values):
    found = catalog.predictions(rows, with_values(values))
    return pd.DataFrame(
        {name: 1e3 * found[f"{name}_s"] / rows[f"silicon_{name}_ms"] for name in catalog.METRICS}
    )


def log_errors(data, values):
    """By run, the group that it is left out with, and statistic."""
    rows, runs = closed_loops(data), swept_runs(data)
    swept = sweeps.replay_runs(runs, sweeps.llama_8b(data, with_values(values))) / runs[sweeps.STATISTICS]
    swept.loc[runs["concurrency"] > 1, swept.columns.str.startswith("ttft")] = (
        np.nan
    )  # it is the client's queue
    closed = by_group(closed_loop_ratios(rows, values), rows["model_path"])
    return np.log(pd.concat([closed, by_group(swept.filter(WEIGHTS), runs["sweep"])])).dropna()


def magnifications(data):
    """How many times a run's TPOT grows as much as its steps do. Near saturation a small error has a large effect."""
    timings, found = sweeps.llama_8b(data), {}
    for index, run in swept_runs(data).iterrows():
        scenario = sweeps.scenario_of_run(run, timings)
        usual, slower = (
            sweeps.statistics(each, run["duration_s"])["tpot_mean_ms"]
            for each in (scenario, scenario.with_steps_slower(SLOWER))
        )
        found[index, run["sweep"]] = max(1, np.log(slower / usual) / np.log(SLOWER))
    return pd.Series(found)


def best_values(values, errors, slopes):
    """A step of Gauss-Newton, with a loss that gives wild rows little say."""
    bounds = np.maximum(-values / NUDGES, -MOST_NUDGES) - 1e-9, MOST_NUDGES
    errors, slopes = errors.to_numpy(), slopes.to_numpy()
    move = least_squares(
        lambda move: errors + slopes @ move, 0.0 * NUDGES, bounds=bounds, loss="cauchy", f_scale=TYPICAL_ERROR
    )
    return (values + move.x * NUDGES).clip(lower=0)


def linearised(data, values, magnified):
    """The weighted errors, and how a nudge of each constant moves them."""
    errors = log_errors(data, values)
    moved = {name: log_errors(data, values + NUDGES * (NUDGES.index == name)) for name in NUDGES.index}
    weights = errors.index.get_level_values("statistic").map(WEIGHTS).to_numpy()
    weights = weights / magnified.reindex(errors.index.droplevel("statistic"), fill_value=1).to_numpy()
    return errors * weights, pd.DataFrame(moved, errors.index).sub(errors, axis=0).mul(weights, axis=0)


def fit(data, rounds):
    """The constants, and for each sweep and model those that the last round gives without it."""
    values = pd.Series(VLLM_OVERHEADS._asdict())[NUDGES.index].astype(float)
    magnified = magnifications(data)
    for _ in range(rounds):
        start, (errors, slopes) = values, linearised(data, values, magnified)
        values, loss = best_values(start, errors, slopes), np.log1p((errors / TYPICAL_ERROR) ** 2).mean()
        print(f"From a loss of {loss:.4f} to {values.round(1).to_dict()}", flush=True)
    groups = errors.index.get_level_values("group")
    return {each: best_values(start, errors[groups != each], slopes[groups != each]) for each in set(groups)}
