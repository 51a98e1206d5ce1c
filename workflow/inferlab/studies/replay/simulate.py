"""A trace through a deployment's replicas."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import accumulate, islice
from typing import NamedTuple

import pandas as pd

from inferlab.latency import tpot_s
from inferlab.records.tables import Row
from inferlab.studies.replay.pricing import Pricing
from inferlab.studies.replay.replica import Replayed, Replica
from inferlab.studies.replay.settings import Deployment


class Outcome(NamedTuple):
    requests: pd.DataFrame
    replicas: list[Replica]

    def timeline(self) -> list[Row]:
        return [
            {"replica": index} | asdict(second)
            for index, replica in enumerate(self.replicas)
            for second in replica.timeline
        ]

    def steps(self) -> int:
        return sum(second.steps for replica in self.replicas for second in replica.timeline)

    def beyond_range_pct(self) -> float:
        return 100 * sum(replica.steps_beyond_range for replica in self.replicas) / (self.steps() or math.nan)


def rejection(prompt: int, output: int, max_model_len: int, cache_tokens: float) -> str | None:
    if not prompt or not output:
        return "it has no prompt or no answer"
    if prompt + output > max_model_len:
        return "it is longer than max_model_len"
    # The last token is never fed back, so it needs no room.
    return "it would not fit in the KV cache even alone" if prompt + output - 1 > cache_tokens else None


def _prefix(hashes: Iterable[int], whole_spans: int) -> list[int]:
    # Chained, so that a span matches only after the same text.
    return list(accumulate(map(int, islice(hashes, whole_spans)), lambda before, own: hash((before, own))))


def simulate(
    trace: pd.DataFrame,
    deployment: Deployment,
    pricing: Pricing,
    kv_blocks: int | None,
    step_by_step: bool = False,
) -> Outcome:
    replicas = [Replica(deployment, kv_blocks, pricing, step_by_step) for _ in range(deployment.replicas)]
    cache_tokens = replicas[0].pool.total * deployment.block_size
    offered = ["arrival_s", "prompt_tokens", "output_tokens"]
    requests, places, rejections, routed = [], list[int | None](), [], 0
    for now_s, prompt, output, hashes in zip(
        *(trace[name].tolist() for name in [*offered, "prefix_hashes"]), strict=True
    ):
        requests.append(request := Replayed(prompt, output))
        rejections.append(rejection(prompt, output, deployment.max_model_len, cache_tokens))
        if rejections[-1]:
            places.append(None)
            continue
        if deployment.prefix_caching and hashes is not None:
            request.prefix = _prefix(hashes, prompt // deployment.prefix_span_tokens)
        place, routed = routed % len(replicas), routed + 1
        if deployment.routing == "least_loaded":
            loads = [replica.load(now_s) for replica in replicas]
            place = loads.index(min(loads))
        replicas[place].submit(request, now_s)
        places.append(place)
    for replica in replicas:
        replica.advance(math.inf)

    moments = {"queued_s": "scheduled_s", "ttft_s": "first_token_s", "e2e_s": "ended_s"}
    table = trace[offered].assign(
        replica=pd.array(places, dtype="Int64"),
        rejected=rejections,
        **{
            name: [getattr(each, moment) for each in requests] - trace["arrival_s"]
            for name, moment in moments.items()
        },
        **{name: [getattr(each, name) for each in requests] for name in ("preemptions", "prefix_hit_tokens")},
    )
    return Outcome(table.assign(tpot_s=tpot_s(table)), replicas)
