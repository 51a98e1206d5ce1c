"""A gateway's log of replicas that batch continuously. It shares no code with the simulator, and its step times are
no sum of the fitted costs: a step is bound by memory or by compute, and is noisy."""

import math
import random
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(eq=False)
class Running:
    row: dict
    prompt_left: int
    generated: int = 0


@dataclass
class Server:
    slowdown: object
    """A function of the time."""
    rng: random.Random
    seats: int
    budget: int
    clock_s: float = 0
    line: list = field(default_factory=list)

    def step(self):
        left, context, pairs, stepped = self.budget, 0, 0, []
        for each in self.line[: self.seats]:
            if tokens := min(left, each.prompt_left or 1):
                left -= tokens
                done = each.row["prompt_tokens"] - each.prompt_left + each.generated
                context += done
                pairs += tokens * (done + tokens / 2) if each.prompt_left else 0
                each.prompt_left = max(0, each.prompt_left - tokens)
                stepped += [] if each.prompt_left else [each]
        ms = (
            1.5
            + math.hypot(8, 0.055 * (self.budget - left))
            + 6e-5 * context
            + 3e-6 * pairs
            + 0.03 * len(stepped)
        )
        self.clock_s += ms / 1e3 * self.slowdown(self.clock_s) * self.rng.lognormvariate(0, 0.05)
        for each in stepped:
            each.generated += 1
            seen_s = self.clock_s - each.row["arrival_s"] + 0.004
            each.row.setdefault("ttft_s", seen_s + self.rng.expovariate(1000))
            if each.generated == each.row["output_tokens"]:
                each.row["e2e_s"] = seen_s + self.rng.expovariate(1000)
                self.line.remove(each)

    def run_until(self, now_s):
        while self.line and self.clock_s < now_s:
            self.step()
        self.clock_s = max(self.clock_s, now_s)


def traffic(rate_per_s, requests, seed=0, swing=0.0):
    """Poisson arrivals. With a `swing`, the rate rises and falls by that share, twice."""
    rng = np.random.default_rng(seed)
    rates = rate_per_s * (1 + swing * np.sin(4 * np.pi * np.arange(requests) / requests))
    return pd.DataFrame(
        {
            "arrival_s": np.cumsum(rng.exponential(1 / rates)),
            "prompt_tokens": rng.integers(200, 1600, requests),
            "output_tokens": rng.integers(20, 160, requests),
        }
    )


def fleet_log(trace, replicas=1, routing="random", slowdown=lambda replica, now_s: 1, seats=128, budget=2048):
    """`routing` may also be each replica's weight."""
    rng = random.Random(1)
    servers = [
        Server(lambda now_s, own=own: slowdown(own, now_s), rng, seats, budget) for own in range(replicas)
    ]
    rows = trace.to_dict("records")
    for place, row in enumerate(rows):
        for server in servers:
            server.run_until(row["arrival_s"])
        if routing == "round_robin":
            chosen = place % replicas
        elif routing == "least_loaded":
            chosen = min(range(replicas), key=lambda own: (len(servers[own].line), rng.random()))
        else:
            (chosen,) = rng.choices(range(replicas), None if routing == "random" else routing)
        row["replica"] = f"pod-{chosen}"
        servers[chosen].line.append(Running(row, row["prompt_tokens"]))
    for server in servers:
        server.run_until(math.inf)
    return pd.DataFrame(rows)


def attainment(log, ttft_s=1, tpot_s=0.05):
    pace_s = (log["e2e_s"] - log["ttft_s"]) / (log["output_tokens"] - 1)
    return ((log["ttft_s"] <= ttft_s) & (pace_s <= tpot_s)).mean()


def true_peak(replicas=1, requests=4000, **fleet):
    """The rate up to which nine in ten requests have a TTFT within 1 s and a TPOT within 50 ms."""
    low, high = 2.0 * replicas, 24.0 * replicas
    for _ in range(8):
        rate = math.sqrt(low * high)
        holds = attainment(fleet_log(traffic(rate, requests, seed=7), replicas, **fleet)) >= 0.9
        low, high = (rate, high) if holds else (low, rate)
    return low
