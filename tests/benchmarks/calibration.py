"""Step costs learned from real servers and from a public log.

python tests/benchmarks/calibration.py server vllm|llama.cpp [CONFIRM_S]
python tests/benchmarks/calibration.py peaks
python tests/benchmarks/calibration.py guidellm REPORT.json
"""

import asyncio
import math
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.client.words import Prompts
from inferlab.formats.request_logs import LOGGED, read_log, trace_of_log
from inferlab.latency import tpot_s
from inferlab.records.tables import as_frame
from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.scenario.traffic import Synthetic
from inferlab.search.capacity import find_capacity
from inferlab.studies.calibration import probes
from inferlab.studies.calibration.expected_peak import LEAST_LOADS, expected_peak
from inferlab.studies.calibration.peak import confirmation
from inferlab.studies.calibration.peak_sending import real_loads
from inferlab.studies.calibration.prober import Probe, Prober
from inferlab.timings.learned.costs import Costs
from inferlab.timings.learned.settings import Probing, StatedLimits
from made_up_logs import answer, fitted
from replayed_loads import replayed_loads
from scenarios import LINEAR, scenario_of

# Rates are shares of the rate that the server is roughly able to serve.
TRACES = {"light": (0.3, 5), "heavy": (0.8, 12)}
PROMPT, OUTPUT = 96, 24
# With stricter ones, llama.cpp's peak on one core is too low for loads of three minutes to show.
OBJECTIVES = {"vllm": Objectives(ttft_s=2, tpot_s=0.25), "llama.cpp": Objectives(ttft_s=3, tpot_s=0.45)}
# The true cost of a step, and of its tokens, over the model's.
WRONG_BY = [(0.8, 0.8), (1.25, 1.25), (0.9, 1.15), (1.15, 0.9), (1.0, 1.1), (0.9, 1.0)]
PEAKS = {
    name: {
        "lengths": {"prompt_tokens": prompt, "output_tokens": output},
        "objectives": objectives,
        "server": server,
    }
    for name, (prompt, output, objectives, server) in {
        "TTFT": (2000, 100, {"ttft_s": 0.5, "tpot_s": None}, {}),
        "TPOT": (800, 200, {"ttft_s": 2, "tpot_s": 0.015}, {}),
        "p99": (800, 100, {"ttft_s": {"p99": 0.3}}, {}),
        "few seats": (500, 300, {"ttft_s": 2}, {"max_num_seqs": 4}),
        "saturation": (500, 50, {"ttft_s": 60, "tpot_s": None}, {"max_num_seqs": 16}),
    }.items()
}


def show(name, run, measured):
    errors = [
        f"{metric} {100 * (run[f'mean_{metric}'] / measured[metric] - 1):+.1f}% ({measured[metric]:.3f} measured, "
        f"{run[f'mean_{metric[:-2]}_low_s']:.3f} to {run[f'mean_{metric[:-2]}_high_s']:.3f})"
        for metric in METRICS
    ]
    print(f"{name}: {', '.join(errors)}; beyond: {run['beyond_seen']}")


async def interleaved(client):
    """After each held-out load of the probes goes a piece of one of two other traces, outside the probes' time."""
    checker = Prober(client, await Prompts.after_warm_up(client), Probing(probe_s=3600), time.perf_counter())
    crowd = await checker.send(Probe("sizing", [(PROMPT, OUTPUT)] * 8))
    most_per_s = len(crowd) / max(each.reply.last_at - each.due_at for each in crowd)
    checker.rows.clear()
    send, sent = Prober.send, 0

    async def send_and_check(prober, probe):
        nonlocal sent
        timed, began_at = await send(prober, probe), time.perf_counter()
        if prober is not checker and (sent := sent + 1) % 3 == 0:
            kind = list(TRACES)[sent // 3 % 2]
            share, count = TRACES[kind]
            lengths = {"prompt_tokens": PROMPT, "output_tokens": OUTPUT}
            trace = synthetic_trace(
                Synthetic(requests=count, rate_per_s=share * most_per_s, seed=sent, **lengths)
            )
            await send(
                checker, Probe(kind, trace[list(lengths)].to_numpy().tolist(), trace["arrival_s"].tolist())
            )
            prober._deadline += time.perf_counter() - began_at
        return timed

    Prober.send = send_and_check
    return *await probes.probe_server(client, Probing(), StatedLimits()), as_frame(checker.rows, LOGGED)


def score(requests, probing, checks):
    timings, fit = fitted(requests, probing)
    print(
        {
            name: fit[name]
            for name in ("reason", "doubts", "max_num_seqs", "max_num_batched_tokens", "duration_s")
        }
    )
    checks = checks.assign(
        arrival_s=checks["arrival_s"] + 1e3 * pd.factorize(checks["load"])[0], tpot_s=tpot_s(checks)
    )
    for kind in TRACES:
        own = checks[checks["load"].str.startswith(kind)].assign(prefix_hashes=None)
        show(
            f"{kind}, {len(own)} requests",
            answer(timings, own.reset_index(drop=True))[0],
            own[list(METRICS)].mean(),
        )
    return timings


async def server(flavor, confirm_s=900):
    from gguf_model import write_gguf
    from real_servers import llama_cpp_entry, vllm_entry

    with tempfile.TemporaryDirectory() as scratch:
        entry = vllm_entry() if flavor == "vllm" else llama_cpp_entry(write_gguf(Path(scratch, "model.gguf")))
        async with connect(Server(**entry), Path(scratch, "log")) as client:
            measured = await interleaved(client)
            timings = score(*measured)
            synthetic = Synthetic(prompt_tokens=PROMPT, output_tokens=OUTPUT)
            objectives = OBJECTIVES[flavor]
            scenario = scenario_of(timings, None, objectives, synthetic=synthetic, run_if_gate_fails=True)
            rate = find_capacity(scenario, 2000).rate_per_s.value
            if float(confirm_s):
                await confirm(client, scenario, rate, float(confirm_s))


async def confirm(client, scenario, rate, confirm_s):
    expected, loads = expected_peak(scenario, rate, confirm_s), []
    if expected and LEAST_LOADS * expected.load_s() <= confirm_s:
        loads = await real_loads(client, expected, confirm_s, 256)
        print(pd.DataFrame(loads).drop(columns=list(expected.load.columns())).round(3).to_string())
    print(confirmation(loads, scenario, rate, confirm_s))


def peaks():
    """Simulated servers whose true peak is known, with a latency model that is wrong in its size or its shape."""
    rows = []
    for name, keys in PEAKS.items():
        for seed, (of_step, of_tokens) in enumerate(WRONG_BY):
            synthetic = Synthetic(**keys["lengths"], seed=seed)
            model = scenario_of(LINEAR, None, keys["objectives"], synthetic=synthetic, **keys["server"])
            costs = Costs(*(of_tokens * each for each in LINEAR.costs))._replace(
                step=of_step * LINEAR.costs.step
            )
            other = Synthetic(**keys["lengths"], seed=100 + seed)
            truth = scenario_of(
                LINEAR._replace(costs=costs), None, keys["objectives"], synthetic=other, **keys["server"]
            )
            true_per_s, rate = (find_capacity(each, 2000).rate_per_s.value for each in (truth, model))
            loads = replayed_loads(expected_peak(model, rate, 180), truth)
            found = confirmation(loads, model, rate, 180)
            rates = {end: found.get(f"confirmed{end}_per_s", math.nan) for end in ("", "_low", "_high")}
            errors = {f"peak{end}": 100 * (value / true_per_s - 1) for end, value in rates.items()}
            rows.append({"case": name, "predicted": 100 * (rate / true_per_s - 1)} | errors)
    frame = pd.DataFrame(rows)
    print(f"Errors in percent:\n{frame.round(1).to_string()}")
    print(frame[["predicted", "peak"]].abs().describe().round(1).to_string())
    holds = (frame["peak_low"] <= 0) & (frame["peak_high"] >= 0)
    print(
        f"Of {len(frame)}, {frame['peak'].count()} are confirmed, and {holds.sum()} intervals hold the truth."
    )


def guidellm(path):
    loads = list(read_log(path)["load"].unique())
    lightest = [name for name in loads if name != "throughput"][:3]
    for stated in ({"max_num_seqs": 32, "max_num_batched_tokens": 64}, {}):
        timings, fit = fitted(read_log(path, lightest), **stated)
        print(f"Fitted to {lightest} with {stated}: {fit['reason']}; {timings.limits}")
        for load in loads:
            trace = trace_of_log(path, load)
            measured = trace[["output_tokens"]].assign(
                ttft_s=trace["measured_ttft_s"], e2e_s=trace["measured_e2e_s"]
            )
            run, _ = answer(timings, trace, 1 if load == "synchronous" else None)
            show(load, run, measured.assign(tpot_s=tpot_s(measured)).mean())


if __name__ == "__main__":
    outcome = {"server": server, "guidellm": guidellm, "peaks": peaks}[sys.argv[1]](*sys.argv[2:])
    if outcome:
        asyncio.run(outcome)
