"""Step costs that are fitted to Prometheus's metrics alone.

python tests/benchmarks/prometheus.py vllm FOLDER   # measures real vLLM into the folder, unless that has been done
python tests/benchmarks/prometheus.py fleets        # peaks of simulated fleets, against their true ones
python tests/benchmarks/prometheus.py week          # time and memory for a week of 100 replicas
"""

import asyncio
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from fitted_metrics import exported, fetched, fitted, predicted_peak
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.latency import tpot_s
from inferlab.prometheus.export import read_export
from inferlab.timings.learned.prometheus import MetricsSelection
from made_up_logs import answer
from metered_fleet import Machine, requests, scraped, served_by, true_peak
from mock_prometheus import MockPrometheus

# Seconds, shares of the rate that the server is roughly able to serve, and mean prompts and answers.
PROMPT, OUTPUT = 48, 12
FITTED = [(20, share, PROMPT, OUTPUT) for share in (0.3, 0.6, 0.85, 0.45, 0.2, 0.75, 0.35, 0.65, 0.9, 0.5)]
OTHER = [(40, 0.45, 64, 18)]
DAY = [0.3, 0.15, 0.25, 0.5, 0.8, 1, 0.9, 0.7, 0.95, 0.75, 0.55, 0.4]
OBJECTIVES = {"ttft_s": 1, "tpot_s": 0.06}
WEEK_S, CYCLE_S = 7 * 86_400, 4 * 3600


async def measure(folder):
    """The other load is sent twice, before and afterwards, so that the machine's drift counts for less."""
    from real_prometheus import drawn, query, scraped_again, scraping, sent, warmed_up
    from real_servers import vllm_entry

    with tempfile.TemporaryDirectory() as scratch:
        async with connect(Server(**vllm_entry()), Path(scratch, "log")) as client:
            prompts, most_per_s = await warmed_up(client, PROMPT, OUTPUT)
            others = []

            def trace(phases, seed):
                return drawn([(s, share * most_per_s, *lengths) for s, share, *lengths in phases], seed)

            async def send_other(seed):
                own = await sent(client, prompts, trace(OTHER, seed), f"other-{seed}")
                others.append(own.assign(arrival_s=own["arrival_s"] + 1000 * len(others)))

            await send_other(1)
            with scraping(client.server.url, Path(scratch)) as url:
                await sent(client, prompts, trace(FITTED, 0), "fitted")
                await scraped_again(url)
                (folder / "export.json").write_text(json.dumps(query(url, '{__name__=~"vllm:.*"}[1h]')))
            await send_other(2)
    pd.concat(others).to_csv(folder / "other.csv", index=False)


def vllm(folder):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    if not (folder / "other.csv").exists():
        asyncio.run(measure(folder))
    timings, result = fitted(read_export([str(folder / "export.json")], MetricsSelection()))
    print(f"{result.fit['requests']} requests: {result.fit['reason']}; {result.fit['doubts']}")
    other = pd.read_csv(folder / "other.csv").assign(tpot_s=tpot_s)
    trace = other[["arrival_s", "prompt_tokens", "output_tokens"]]
    run, _ = answer(timings, trace.assign(arrival_s=trace["arrival_s"] - trace["arrival_s"].min()))
    for metric in ("ttft_s", "tpot_s", "e2e_s"):
        measured, stem = other[metric].mean(), f"mean_{metric[:-2]}"
        print(
            f"{metric} of {len(other)} other requests: {100 * (run[f'{stem}_s'] / measured - 1):+.1f}% "
            f"({measured:.3f} measured, {run[f'{stem}_low_s']:.3f} to {run[f'{stem}_high_s']:.3f})"
        )


def fleets(*names):
    plain = Machine()
    cases = {
        "up to 80% of the peak": (plain, 0.8, {}),
        "up to 25%": (plain, 0.25, {}),
        "overloaded at times": (plain, 1.3, {}),
        "a steady 40%": (plain, 0.4, {"day": [1] * 12}),
        "round-robin": (plain, 0.8, {"routing": "round_robin"}),
        "fixed lengths": (plain, 0.8, {"spread": 0}),
        "long, linked lengths": (plain, 0.8, {"spread": 1, "linked": 0.7}),
        "70% prefix hits": (plain, 0.8, {"prompt": 2000, "hit_share": 0.7}),
        "bursts of 2": (plain, 0.8, {"burst": 2}),
        "bursts of 5": (plain, 0.8, {"burst": 5}),
        "16 seats": (replace(plain, seats=16), 0.9, {}),
        "a budget of 512": (replace(plain, budget=512), 0.8, {}),
        "arithmetic hidden, up to 80%": (replace(plain, overlap=3), 0.8, {}),
        "arithmetic hidden, up to 25%": (replace(plain, overlap=3), 0.25, {}),
    }
    for name in names or cases:
        machine, most, traffic = cases[name]
        day, routing = traffic.pop("day", DAY), traffic.pop("routing", "random")
        truth = true_peak(machine, **OBJECTIVES, **traffic)
        every = requests(3 * most * truth * np.array(day), 300, **traffic)
        began = time.perf_counter()
        timings, result = fitted(exported(scraped(served_by(every, [machine] * 3, routing), 3600)))
        peak = predicted_peak(timings, requests([truth], 8000 / truth, **traffic), OBJECTIVES)
        errors = [f"{100 * (each / truth - 1):+.0f}%" for each in peak]
        print(
            f"{name}: true peak {truth:.2f}, predicted {errors[0]} ({errors[1]} to {errors[2]}) in "
            f"{time.perf_counter() - began:.0f} s; {'passed' if result.fit['passed'] else result.fit['reason']}"
        )


class Repeating(MockPrometheus):
    """Each series repeats its few hours without end."""

    def at(self, series, times_s):
        labels, own_s, values = series
        cycles, within_s = np.divmod(times_s - own_s[0], CYCLE_S)
        total = values[-1] if labels["__name__"].endswith(("_total", "_sum", "_count", "_bucket")) else 0
        return (
            labels,
            times_s,
            cycles * total + values[np.searchsorted(own_s, own_s[0] + within_s, "right") - 1],
        )


def serve_a_week(pipe):
    every = requests(5 * 6 * np.array(DAY), (CYCLE_S - 60) / len(DAY))
    five = scraped(served_by(every, [Machine()] * 5), CYCLE_S, start_s=time.time() - WEEK_S - CYCLE_S)
    hundred = [
        (labels | {"pod": f"{labels['pod']}-{copy}"}, times_s + 15 * copy, values)
        for labels, times_s, values in five
        for copy in range(20)
    ]
    with Repeating(hundred).running() as url:
        pipe.send(url)
        pipe.recv()


def week():
    """The time includes that of the mock, which is another process."""
    ours, its = multiprocessing.Pipe()
    multiprocessing.Process(target=serve_a_week, args=(its,), daemon=True).start()
    url, began = ours.recv(), time.perf_counter()
    history, read = fetched(url), time.perf_counter()
    _, result = fitted(history)
    print(f"{result.fit['requests']:,} requests on {result.fit['replicas']} replicas: {result.fit['reason']}")
    print(
        f"read in {read - began:.0f} s and fitted in {time.perf_counter() - read:.0f} s, with "
        f"{time.process_time():.0f} s of CPU and {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:.0f} MiB"
    )


if __name__ == "__main__":
    {"vllm": vllm, "fleets": fleets, "week": week}[sys.argv[1]](*sys.argv[2:])
