"""The checks that need no profile."""

import copy
import dataclasses
import importlib.util
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from inferlab.architecture.config import shape_of
from inferlab.engine.attention import backend_name
from inferlab.engine.graphs import why_no_graphs
from inferlab.engine.loading import random_runner
from inferlab.engine.runner import Feed, Runner
from inferlab.gpu_check.subjects import Subject
from inferlab.gpu_check.verdict import Status, Verdict
from inferlab.hardware.device import Device
from inferlab.hardware.timers import WallTimer, make_probe
from inferlab.step import Step
from inferlab.studies.profile.repeated_step import RepeatedStep
from inferlab.workflow_root import WORKFLOW_ROOT

TEST_FILES = ("tests/engine", "tests/studies/test_profile.py")
TEST_MODULES = ("pytest", "hypothesis", "pydantic", "aiohttp")
TESTS_S = 240
# Products of other sizes round differently in 16 bits.
MOST_LOGIT_ERROR = 0.05
# The new tokens of three sequences in turn: prefills, decodes, a mixed step, a sequence that sits out, drafts.
SCHEDULE = ((70, 5, 300), (1, 1, 1), (1, 40, 1), (1, 0, 1), (3, 3, 3), (1, 1, 1))


def cuda_tests() -> Verdict:
    if not (WORKFLOW_ROOT / TEST_FILES[0]).is_dir():
        return Verdict(Status.SKIP, "The tests come only with a clone of the repository.")
    if missing := [name for name in TEST_MODULES if importlib.util.find_spec(name) is None]:
        return Verdict(Status.SKIP, f"The tests need {', '.join(missing)}.")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "-p", "no:cacheprovider", *TEST_FILES]
    try:
        run = subprocess.run(command, cwd=WORKFLOW_ROOT, capture_output=True, text=True, timeout=TESTS_S)
    except subprocess.TimeoutExpired:
        return Verdict(Status.FAIL, f"They did not end within {TESTS_S} s. Run `pytest -m cuda` by itself.")
    summary, output = run.stdout.strip().rpartition("\n")[2], (run.stdout + run.stderr)[-50_000:]
    if run.returncode:
        return Verdict(Status.FAIL, f"{summary}.", output)
    return Verdict(Status.PASS if " passed" in summary else Status.SKIP, f"{summary}.", output)


def kernels(subject: Subject, device: Device) -> Verdict:
    shape = shape_of(subject.config)
    finding = f"Attention runs as {backend_name(shape, device)}"
    if reason := why_no_graphs(shape, device):
        # Only some cards have a kernel for all experts, which is no fault of this one.
        status = Status.FAIL if device.is_cuda and not shape.experts else Status.NOTE
        return Verdict(status, f"{finding}, and no graphs are replayed, because {reason}.")
    return Verdict(Status.PASS, f"{finding}, and steps are replayed as graphs.")


def _logits(runner: Runner) -> Iterator[Tensor]:
    runner.reserve(3, 512)
    sequences, rng = [runner.open() for _ in range(3)], random.Random(0)
    for counts in SCHEDULE:
        tokens = [rng.choices(range(runner.shape.vocab_size), k=count) for count in counts]
        yield runner.step([Feed(*each) for each in zip(sequences, tokens, strict=True) if each[1]])


def _decode_ms(runner: Runner) -> float:
    step, timer = RepeatedStep(runner, Step(decodes=[256])), WallTimer(runner.device)
    return statistics.median(timer.milliseconds(step) for _ in range(15))


def graphs_against_eager(subject: Subject, device: Device) -> Verdict:
    config = copy.deepcopy(subject.config)
    config.num_hidden_layers = 2
    logits, times_ms = [], []
    for own in (device, dataclasses.replace(device, uses_graphs=False)):
        runner = random_runner(config, own)
        logits.append(torch.cat(list(_logits(runner))))
        times_ms.append(_decode_ms(runner))
        del runner
    error = float(((logits[0] - logits[1]).norm(dim=1) / logits[1].norm(dim=1)).max())
    finding = f"The logits differ by {error:.1e}, and the limit is {MOST_LOGIT_ERROR}."
    if not error <= MOST_LOGIT_ERROR:
        return Verdict(Status.FAIL, finding)
    if why_no_graphs(shape_of(config), device):
        return Verdict(Status.SKIP, f"Both runs were eager. {finding}")
    return Verdict(
        Status.PASS, f"{finding} A decode of two layers is {times_ms[1] / times_ms[0]:.1f} times as fast."
    )


def _keep_busy(device: Device, seconds: float) -> None:
    probe, end = make_probe(device), time.perf_counter() + seconds
    while time.perf_counter() < end:
        probe()


def energy_meter(device: Device) -> Verdict:
    from inferlab.hardware.energy import SHORTEST_WINDOW_S, Meter

    meter = Meter.find(device.gpu_uuids())
    if not meter.counters:
        return Verdict(Status.SKIP, f"There is no meter: {meter.reason}.")
    watts = []
    for wait in (time.sleep, partial(_keep_busy, device)):
        with meter.window() as reading:
            wait(2 * SHORTEST_WINDOW_S)
        if reading.joules is None:
            return Verdict(Status.FAIL, f"{meter.name} gave no reading: {reading.reason}.")
        watts.append(reading.joules / reading.seconds)
    finding = f"{meter.name} reads {watts[0]:.0f} W at rest, and {watts[1]:.0f} W during GEMMs."
    if not device.is_cuda:  # one core is a small part of a shared processor's power
        return Verdict(Status.NOTE, finding)
    return Verdict(Status.PASS if watts[1] > watts[0] else Status.FAIL, finding)
