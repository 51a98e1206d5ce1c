"""A trace on the embedded engine and the real clock."""

import math
import time
from collections import deque
from typing import Any

import numpy as np
import pandas as pd

from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.batching import BLOCK_SIZE, Batcher, Limits
from inferlab.engine.completion import Completion
from inferlab.engine.loading import random_runner
from inferlab.engine.sampler import SamplerState
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.hardware.device import Device
from inferlab.hardware.timers import make_drift_probe, make_probe
from inferlab.records.journal import progress_bar
from inferlab.scheduler.limits import rejection

PROBE_EVERY_S = 0.5  # of work


class _Probes:
    """The machine's speed while it worked. The trace's clock stands still while they run."""

    def __init__(self, device: Device) -> None:
        self._probes = {"probe_ms": make_probe(device), "drift_probe_ms": make_drift_probe(device)}
        for probe in self._probes.values():
            probe()  # a warm-up
        self._times_ms: dict[str, list[float]] = {name: [] for name in self._probes}
        self._worked_s: list[float] = []
        self._since_s = 0.0

    def after_step(self, step_s: float, is_last: bool) -> float:
        """The seconds that probing took."""
        self._since_s += step_s
        if self._since_s < PROBE_EVERY_S and not is_last:
            return 0
        start = time.perf_counter()
        for name, probe in self._probes.items():
            self._times_ms[name].append(probe())
        self._worked_s.append(self._since_s)
        self._since_s = 0
        return time.perf_counter() - start

    def means_ms(self) -> dict[str, float]:
        return {
            name: float(np.average(times, weights=self._worked_s)) for name, times in self._times_ms.items()
        }


def _completion(prompt_tokens: int, output_tokens: int, vocabulary: int, seed: int) -> Completion:
    prompt = np.random.default_rng(seed).integers(vocabulary, size=prompt_tokens).tolist()
    return Completion(prompt, output_tokens, SamplerState(SamplerSettings(temperature=0), prompt, 0), 0, True)


def measure_trace(
    trace: pd.DataFrame, config: Any, settings: EngineSettings, device: Device, concurrency: int | None = None
) -> pd.DataFrame:
    """The trace with its measured latencies. Weights and prompts are random, which costs the same time."""
    trace = trace.assign(measured_ttft_s=np.nan, measured_e2e_s=np.nan)
    shape, cache_tokens = shape_of(config), (settings.kv_blocks or math.inf) * BLOCK_SIZE
    lengths = {
        place: (prompt, output)
        for place, (prompt, output) in enumerate(
            zip(trace["prompt_tokens"], trace["output_tokens"], strict=True)
        )
        if not rejection(prompt, output, settings.max_model_len, cache_tokens)
    }
    longest = max(map(sum, lengths.values()), default=0)
    cache_values = shape.kv_values(longest * settings.max_num_seqs)
    if not 0 < longest <= (shape.max_context or longest):
        return trace.assign(reason="its requests are rejected, or longer than the model's context")
    if (1.3 * count_parameters(config) + cache_values) * device.dtype.itemsize > device.free_bytes():
        return trace.assign(reason="the model and its cache do not fit this device")

    runner, limits = random_runner(config, device), Limits.of(settings, longest)
    limits.reserve_on(runner)
    engine = Batcher(runner, limits)
    warm_up = [
        _completion(prompt, min(output, 3), shape.vocab_size, 0)
        for prompt, output in list(lengths.values())[:4]
    ]
    list(engine.run(warm_up))
    places = {_completion(*pair, shape.vocab_size, place): place for place, pair in lengths.items()}
    due = deque(places)
    arrivals_s = trace["arrival_s"].tolist()
    unsent = deque[int]()
    if concurrency:  # a request's time is set when the one before it, of the same user, ends
        unsent.extend(list(places.values())[concurrency:])
        arrivals_s = [0.0] * len(trace)
        for place in unsent:
            arrivals_s[place] = math.inf
    probes = _Probes(device)
    first_token_s, ended_s = np.full((2, len(trace)), np.nan)
    start = time.perf_counter()
    with progress_bar("Trace", len(places)) as bar:
        while due or len(engine.scheduler):
            if not len(engine.scheduler):
                time.sleep(max(0, arrivals_s[places[due[0]]] - (time.perf_counter() - start)))
            while due and arrivals_s[places[due[0]]] <= time.perf_counter() - start:
                engine.scheduler.add(due.popleft())
            began_s = time.perf_counter() - start
            advanced = engine.step()
            now_s = time.perf_counter() - start
            for request in advanced:
                if request.generated == 1:
                    first_token_s[places[request]] = now_s
                if request.finish_reason:
                    ended_s[places[request]] = now_s
                    if unsent:
                        arrivals_s[unsent.popleft()] = now_s
            start += probes.after_step(now_s - began_s, is_last=not due and not len(engine.scheduler))
            bar.update(sum(request.finish_reason is not None for request in advanced))
    return trace.assign(
        arrival_s=arrivals_s,
        measured_ttft_s=first_token_s - arrivals_s,
        measured_e2e_s=ended_s - arrivals_s,
        **probes.means_ms(),
    )
