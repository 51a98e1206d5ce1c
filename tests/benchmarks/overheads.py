"""Fits the constants of serving/overheads.py to the sweeps and the closed-loop development set together.

python tests/benchmarks/overheads.py DATA_FOLDER

It starts from the constants that the source has, and ends with the errors of runs that were left out of the fit.
timings/catalog/errors.py states those of the model that was predicted worst.
"""

import sys
from functools import partial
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
LEAST_GAIN = 0.005  # of the loss, for another round; below it, the rounds only wander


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
    # With hundreds of users, the time to first token is mostly spent in the client.
    swept.loc[runs["concurrency"] > 1, swept.columns.str.startswith("ttft")] = np.nan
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


def weighted_errors(data, magnified, values):
    errors = log_errors(data, values)
    weights = errors.index.get_level_values("statistic").map(WEIGHTS).to_numpy()
    return errors * weights / magnified.reindex(errors.index.droplevel("statistic"), fill_value=1).to_numpy()


def loss(errors):
    return np.log1p((errors / TYPICAL_ERROR) ** 2).mean()


def fit(data):
    """Prints the constants. It returns a function that gives them as fitted without some sweeps or models."""
    values = pd.Series(VLLM_OVERHEADS._asdict())[NUDGES.index].astype(float)
    weighted = partial(weighted_errors, data, magnifications(data))
    errors = weighted(values)
    while True:
        print(f"A loss of {loss(errors):.4f} at {values.round(1).to_dict()}", flush=True)
        nudged = {name: weighted(values + NUDGES * (NUDGES.index == name)) for name in NUDGES.index}
        slopes = pd.DataFrame(nudged, errors.index).sub(errors, axis=0)
        moved_errors = weighted(moved := best_values(values, errors, slopes))
        if loss(moved_errors) > (1 - LEAST_GAIN) * loss(errors):
            break
        values, errors = moved, moved_errors

    def without(*groups):
        is_kept = ~errors.index.get_level_values("group").isin(groups)
        return best_values(values, errors[is_kept], slopes[is_kept])

    return without


def report_sweeps_left_out(data, without):
    runs, replayed, edges = sweeps.measured_runs(data), [], []
    for name, sweep in runs.groupby("sweep"):
        timings = sweeps.llama_8b(data, with_values(without(name)))
        replayed.append(sweeps.replay_runs(sweep, timings))
        edges.append(sweeps.edge_errors_pct(sweep, replayed[-1], timings))
    print("Each sweep, left out of the fit:")
    sweeps.report(runs, pd.concat(replayed), pd.concat(each for each in edges if len(each)))


def report_models_left_out(data, without):
    rows, runs = closed_loops(data), sweeps.measured_runs(data)
    ratios = {name: closed_loop_ratios(own, without(name)) for name, own in rows.groupby("model_path")}
    timings = sweeps.llama_8b(data, with_values(without(*runs["sweep"])))
    swept = sweeps.replay_runs(runs, timings) / runs[sweeps.STATISTICS]
    ratios["the sweeps"] = pd.DataFrame({name: swept[f"{name}_mean_ms"] for name in catalog.METRICS})
    factors = {name: np.exp(np.log(own).abs().quantile(0.9)) for name, own in ratios.items()}
    print("With each model left out of the fit, nine of its means in ten lie within these factors:")
    print(pd.DataFrame(factors).T.round(2).to_string())


def main(data):
    without = fit(data)
    report_sweeps_left_out(data, without)
    report_models_left_out(data, without)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
