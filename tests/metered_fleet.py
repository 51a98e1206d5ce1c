"""A fleet of servers that batch continuously, and the metrics that they show. It shares no code with the simulator."""

import heapq
import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import pandas as pd

START_S = 1_780_000_000
MODEL = "org/chat"
TOKEN_EDGES = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000]
TTFT_EDGES = [
    0.001,
    0.005,
    0.01,
    0.02,
    0.04,
    0.06,
    0.08,
    0.1,
    0.25,
    0.5,
    0.75,
    1,
    2.5,
    5,
    7.5,
    10,
    20,
    40,
    80,
    160,
]
E2E_EDGES = [0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960]


@dataclass(frozen=True)
class Machine:
    step_s: float = 0.02
    decode_s: float = 3e-4
    prefill_s: float = 1e-4
    context_s: float = 1e-7
    front_s: float = 0.008
    overlap: float = 1
    """Above 1, reading the weights hides some of the arithmetic, which no sum of costs gives exactly."""
    slowdown: float = 1
    seats: int = 128
    budget: int = 2048

    def time_s(self, decodes, context, prefill):
        arithmetic_s = self.decode_s * decodes + self.prefill_s * prefill
        both_s = (self.step_s**self.overlap + arithmetic_s**self.overlap) ** (1 / self.overlap)
        return self.slowdown * (both_s + self.context_s * context)


def requests(rates, phase_s, prompt=600, output=120, spread=0.6, hit_share=0.0, burst=1, linked=0.0, seed=0):
    """A phase for each rate. Bursts have `burst` requests on average, and `linked` correlates the two lengths."""
    random = np.random.default_rng(seed)
    starts_s = np.concatenate(
        [
            phase_s * (at + random.random(random.poisson(rate * phase_s / burst)))
            for at, rate in enumerate(rates)
        ]
    )
    times_s = np.sort(np.repeat(starts_s, random.geometric(1 / burst, len(starts_s))))
    z = random.multivariate_normal([0, 0], [[1, linked], [linked, 1]], len(times_s))
    prompts, outputs = (np.exp(spread * z - spread**2 / 2) * [prompt, output]).round().clip(2).astype(int).T
    cached = (hit_share * prompts).astype(int)
    return pd.DataFrame({"arrival_s": times_s, "prompt": prompts, "output": outputs, "cached": cached})


def serve(own, machine):
    """One server's requests with their times, and its steps."""
    arrivals, prompts, outputs, cached = (
        own[name].tolist() for name in ("arrival_s", "prompt", "output", "cached")
    )
    times = np.zeros((len(own), 3))
    waiting, ending, steps = deque(), [], []
    now_s = came = context = 0
    while came < len(own) or waiting or ending:
        if not waiting and not ending:
            now_s = max(now_s, arrivals[came] + machine.front_s)
        while came < len(own) and arrivals[came] + machine.front_s <= now_s:
            waiting.append([came, prompts[came] - cached[came]])
            came += 1
        decodes, room, begun = len(ending), machine.budget - len(ending), []
        while waiting and room and decodes + len(begun) < machine.seats:
            at, left = waiting[0]
            times[at, 0] = times[at, 0] or now_s
            waiting[0][1] -= min(left, room)
            room -= min(left, room)
            if not waiting[0][1]:
                begun.append(waiting.popleft()[0])
        took_s = machine.time_s(decodes, context, machine.budget - decodes - room)
        now_s, context = now_s + took_s, context + decodes
        steps.append((now_s, decodes, decodes * took_s))
        for at in begun:
            times[at, 1], context = now_s, context + prompts[at] + 1
            heapq.heappush(ending, (len(steps) + outputs[at] - 1, at))
        while ending and ending[0][0] <= len(steps):
            at = heapq.heappop(ending)[1]
            times[at, 2], context = now_s, context - prompts[at] - outputs[at]
    served = own.assign(scheduled_s=times[:, 0], first_s=times[:, 1], ended_s=times[:, 2])
    return served, np.array(steps).reshape(-1, 3)


def served_by(every, machines, routing="random"):
    turns = (
        np.arange(len(every))
        if routing == "round_robin"
        else np.random.default_rng(1).permutation(len(every))
    )
    return [serve(every[turns % len(machines) == at], machine) for at, machine in enumerate(machines)]


def true_peak(machine, ttft_s, tpot_s, **traffic):
    """The steady rate at which 90% of one server's requests stop being within both limits."""
    low, high = 0.2, 60
    while high > 1.01 * low:
        rate = math.sqrt(low * high)
        own, _ = serve(requests([rate], 8000 / rate, **traffic), machine)
        is_quick = own["first_s"] - own["arrival_s"] <= ttft_s
        is_steady = (own["ended_s"] - own["first_s"]) / (own["output"] - 1) <= tpot_s
        low, high = (rate, high) if (is_quick & is_steady).mean() >= 0.9 else (low, rate)
    return low


def vllm_metrics(own, steps, times_s):
    """By name and further labels, the values at those times."""

    def total(at_s, amounts=1.0):
        order = np.argsort(at_s := np.asarray(at_s))
        sums = np.append(0.0, np.cumsum(np.broadcast_to(amounts, at_s.shape)[order]))
        return sums[np.searchsorted(at_s[order], times_s, "right")]

    first_s, ended_s = own["first_s"], own["ended_s"]
    found = {
        "generation_tokens_total": total(steps[:, 0], steps[:, 1]) + total(first_s),
        "prompt_tokens_total": total(first_s, own["prompt"]),
        "prefix_cache_queries_total": total(own["scheduled_s"], own["prompt"]),
        "prefix_cache_hits_total": total(own["scheduled_s"], own["cached"]),
        "inter_token_latency_seconds_sum": total(steps[:, 0], steps[:, 2]),
        "inter_token_latency_seconds_count": total(steps[:, 0], steps[:, 1]),
        "num_requests_running": total(own["scheduled_s"]) - total(ended_s),
        "num_requests_waiting": total(own["arrival_s"]) - total(own["scheduled_s"]),
    }
    metrics = {(name, ()): values for name, values in found.items()}
    metrics["cache_config_info", (("block_size", "16"), ("num_gpu_blocks", "30000"))] = np.ones(len(times_s))
    for reason, is_it in (("stop", own["output"] % 5 > 0), ("length", own["output"] % 5 == 0)):
        metrics["request_success_total", (("finished_reason", reason),)] = total(ended_s, is_it)
    for name, at_s, values, edges in (
        ("time_to_first_token_seconds", first_s, first_s - own["arrival_s"], TTFT_EDGES),
        ("e2e_request_latency_seconds", ended_s, ended_s - own["arrival_s"], E2E_EDGES),
        ("request_prefill_time_seconds", ended_s, first_s - own["scheduled_s"], []),
        ("request_prompt_tokens", ended_s, own["prompt"], TOKEN_EDGES),
        ("request_generation_tokens", ended_s, own["output"], TOKEN_EDGES),
    ):
        metrics[f"{name}_sum", ()], metrics[f"{name}_count", ()] = total(at_s, values), total(at_s)
        for edge in (*edges, math.inf):
            metrics[f"{name}_bucket", (("le", str(float(edge)).replace("inf", "+Inf")),)] = total(
                at_s, values <= edge
            )
    return metrics


def scraped(served, duration_s, scrape_s=15, start_s=START_S):
    """Series as labels, times and values. Each server is scraped at its own moments."""
    series = []
    for at, (own, steps) in enumerate(served):
        times_s = np.arange(-scrape_s * at / len(served), duration_s + scrape_s, scrape_s)
        target = {
            "job": "llm",
            "instance": f"10.0.0.{at}:8000",
            "pod": f"chat-{at}",
            "model_name": MODEL,
            "engine": "0",
        }
        series += [
            ({"__name__": f"vllm:{name}"} | target | dict(labels), start_s + times_s, values)
            for (name, labels), values in vllm_metrics(own, steps, times_s).items()
        ]
    return series
