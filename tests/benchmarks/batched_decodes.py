"""Decode steps beside another checkout's: python tests/benchmarks/batched_decodes.py CHECKOUT

Each checkout runs SmolLM2-135M in a process of its own, on one CPU thread, and they take turns step by step.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 30
CASES = [(batch, context, spread) for batch in (32, 1) for context in (32, 128, 512) for spread in (0, 0.5)]


def serve():
    from inferlab.architecture.hub import model_folder
    from inferlab.engine.loading import load_runner
    from inferlab.engine.runner import Feed
    from inferlab.hardware.device import open_device
    from inferlab.settings import Runtime

    folder = model_folder("HuggingFaceTB/SmolLM2-135M-Instruct", "weights")
    runner = load_runner(folder, open_device(Runtime(device="cpu")))
    runner.reserve(32, 800)
    for layer in runner.store.layers:
        layer.normal_()
    sequences = [runner.open() for _ in range(32)]
    for line in sys.stdin:
        contexts = list(map(int, line.split()))
        for sequence, context in zip(sequences, contexts, strict=False):
            sequence.length = context
        start = time.perf_counter()
        runner.step([Feed(sequence, [7]) for sequence in sequences[: len(contexts)]]).argmax(-1).tolist()
        print(time.perf_counter() - start, flush=True)


def start(checkout):
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "workflow"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, **pipes)


def step_s(engine, contexts):
    print(*contexts, file=engine.stdin, flush=True)
    return float(engine.stdout.readline())


def compare(checkout):
    rng = random.Random(0)
    with start(Path(__file__).parents[2]) as ours, start(checkout) as theirs:
        for batch, context, spread in CASES:
            if batch == 1 and spread:
                continue
            ratios = []
            for _ in range(1 + ROUNDS * (3 if batch == 1 else 1)):
                contexts = [round(context * rng.uniform(1 - spread, 1 + spread)) for _ in range(batch)]
                times = {engine: step_s(engine, contexts) for engine in rng.sample([ours, theirs], 2)}
                ratios.append(times[theirs] / times[ours])
            low, median, high = statistics.quantiles(ratios[1:])
            print(
                f"{batch} at context {context} ± {spread:.0%}: {median:.2f}x (quartiles {low:.2f}, {high:.2f})"
            )


if __name__ == "__main__":
    serve() if sys.argv[1] == "--serve" else compare(sys.argv[1])
