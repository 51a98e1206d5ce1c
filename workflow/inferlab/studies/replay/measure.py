"""A trace on the embedded engine and the real clock."""

import math
import time
from collections import deque
from collections.abc import Callable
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
from inferlab.formats.traces import TIMED_REQUESTS
from inferlab.hardware.device import Device
from inferlab.hardware.drift import RETAKE_RATIO, ProfileSpeed, drift_ratio
from inferlab.hardware.timers import make_drift_probe, make_probe
from inferlab.records.journal import progress_bar
from inferlab.serving.limits import rejections

PROBE_EVERY_S = 0.5  # of work
MOST_ATTEMPTS = 3


class _Probes:
    """The machine's speed while it worked. The trace's clock stands still while they run."""

    def __init__(self, probes: dict[str, Callable[[], float]]) -> None:
        self._probes = probes
        self._times_ms: dict[str, list[float]] = {name: [] for name in probes}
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
    trace: pd.DataFrame,
    config: Any,
    settings: EngineSettings,
    device: Device,
    concurrency: int | None = None,
    profiled: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The trace with its measured latencies. Weights and prompts are random, which costs the same time.

    Given the profile's `dense_samples` as `profiled`, a run at another speed than the profile's is taken again.
    """
    trace = trace.filter(TIMED_REQUESTS.names).assign(measured_ttft_s=np.nan, measured_e2e_s=np.nan)
    shape, cache_tokens = shape_of(config), (settings.kv_blocks or math.inf) * BLOCK_SIZE
    prompts, outputs = trace["prompt_tokens"].tolist(), trace["output_tokens"].tolist()
    max_model_len = min(settings.max_model_len, shape.max_context or settings.max_model_len)
    served = np.flatnonzero(rejections(prompts, outputs, max_model_len, cache_tokens) == 0).tolist()
    lengths = {place: (prompts[place], outputs[place]) for place in served}
    longest = max(map(sum, lengths.values()), default=0)
    cache_values = shape.kv_values(longest * settings.max_num_seqs)
    if not longest:
        return trace.assign(reason="its requests are rejected, or longer than the model's context")
    if (1.3 * count_parameters(config) + cache_values) * device.dtype.itemsize > device.free_bytes():
        return trace.assign(reason="the model and its cache do not fit this device")

    runner, limits = random_runner(config, device), Limits.of(settings, longest)
    limits.reserve_on(runner)
    warm_up = [
        _completion(prompt, min(output, 3), shape.vocab_size, 0)
        for prompt, output in list(lengths.values())[:4]
    ]
    list(Batcher(runner, limits).run(warm_up))
    probes = {"probe_ms": make_probe(device), "drift_probe_ms": make_drift_probe(device)}
    for probe in probes.values():
        probe()  # a warm-up

    def attempt() -> pd.DataFrame:
        places = {_completion(*pair, shape.vocab_size, place): place for place, pair in lengths.items()}
        return _run(trace, places, Batcher(runner, limits), _Probes(probes), concurrency)

    if profiled is None or not (speed := ProfileSpeed.of(profiled)).is_known():
        return attempt().assign(attempts=1)
    return _at_profile_speed(attempt, probes["drift_probe_ms"], speed)


def _at_profile_speed(
    attempt: Callable[[], pd.DataFrame], drift_probe: Callable[[], float], speed: ProfileSpeed
) -> pd.DataFrame:
    """The attempt nearest the profile's speed. The choice never looks at the latencies."""
    attempts, ratios = [], []
    while True:
        attempts.append(attempt())
        slowdown = speed.slowdown(attempts[-1]["drift_probe_ms"].iloc[0])
        ratios.append(drift_ratio(slowdown))
        is_last = ratios[-1] <= RETAKE_RATIO or len(attempts) == MOST_ATTEMPTS
        if is_last or not speed.comes_back(drift_probe, slowdown):
            return attempts[ratios.index(min(ratios))].assign(attempts=len(attempts))


def _run(
    trace: pd.DataFrame,
    places: dict[Completion, int],
    engine: Batcher,
    probes: _Probes,
    concurrency: int | None,
) -> pd.DataFrame:
    """`places` gives each request's row of the trace."""
    due = deque(places)
    arrivals_s = trace["arrival_s"].tolist()
    unsent = deque[int]()
    if concurrency:  # a request's time is set when the one before it, of the same user, ends
        unsent.extend(list(places.values())[concurrency:])
        arrivals_s = [0.0] * len(trace)
        for place in unsent:
            arrivals_s[place] = math.inf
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
