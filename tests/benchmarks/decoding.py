"""The engine beside transformers: python tests/benchmarks/decoding.py plain|speculative|sampling MODEL...

MODEL is a SmolLM2 size such as 135M. Both sides compute in float32 on two CPU threads from the same
checkpoint, and take turns prompt by prompt. Times include the prefill and leave out loading.
`speculative` has 135M draft for one request, and with --checkout the first release takes turns too.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import torch
from transformers import AutoModelForCausalLM

from inferlab.architecture.hub import model_folder
from inferlab.engine.batching import Engine
from inferlab.engine.runner import kernel_names
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.formats.prompts import read_prompts
from inferlab.hardware.device import open_device
from inferlab.intervals import jackknife
from inferlab.settings import Runtime
from inferlab.workflow_root import WORKFLOW_ROOT

PROMPTS = WORKFLOW_ROOT / "data/prompts"
# The first release had a path of its own for one request.
RELEASED = """
import gc, json, sys
from pathlib import Path
from inferlab.engine.loading import load_runner
from inferlab.engine.proposers import DraftModel
from inferlab.engine.speculation import Draw, generate
from inferlab.hardware.device import open_device
from inferlab.settings import Runtime

device = open_device(Runtime(device="cpu", threads=2, cpu_kernel=sys.argv[3]))
target, draft = (load_runner(Path(folder), device) for folder in sys.argv[1:3])
target.reserve(1, 512), draft.reserve(1, 512)
proposer = DraftModel(draft, target.shape.vocab_size)
gc.freeze()
for line in sys.stdin:
    prompt, tokens, ends, k = json.loads(line)
    result = generate(target, prompt, tokens, ends, Draw(0, 0, device.torch_device), proposer, k)
    print(json.dumps([result.token_ids, result.total_s]), flush=True)
"""


def folder_of(size):
    return model_folder(f"HuggingFaceTB/SmolLM2-{size}-Instruct", "weights")


def peer_of(size):
    return AutoModelForCausalLM.from_pretrained(folder_of(size), dtype=torch.float32)


def timed_generate(model, prompt, count, **options):
    ids, start = torch.tensor([prompt]), time.perf_counter()
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, **options)
    return output[0, len(prompt) :].tolist(), time.perf_counter() - start


def engine_for_one(size, device, k=0):
    settings = EngineSettings(max_num_seqs=1, max_model_len=512, max_num_batched_tokens=512)
    return Engine.load(folder_of(size), settings, device, k, folder_of("135M") if k else None)


def timed_request(engine, prompt, count):
    start = time.perf_counter()
    (done,) = engine.run([engine.prepare(prompt, count, SamplerSettings(temperature=0), 0)])
    return done.token_ids[len(prompt) :], time.perf_counter() - start


def take_turns(engine, size, others, options):
    """Ours runs before and after the others, and `generate` once, since it is slow and far behind."""
    peer = peer_of(size)
    sides = {"ours": lambda prompt, count: timed_request(engine, prompt, count)} | others
    sides["generate"] = lambda prompt, count: timed_generate(peer, prompt, count, do_sample=False)
    for side in sides.values():
        side(list(range(100, 108)), 6)
    gc.freeze()
    rows = []
    for index, each in enumerate(read_prompts(PROMPTS / "speculative.jsonl", options.prompts)):
        prompt = engine.tokenizer.encode_prompt(each.messages(), options.tokens, each.where)
        quick = ["ours", *others][:: -1 if index % 2 else 1]
        results = [
            (name, *sides[name](prompt, options.tokens)) for name in (*quick, "generate", *reversed(quick))
        ]
        assert all(tokens == results[0][1] for _, tokens, _ in results), each.id
        rows.append(pd.DataFrame(results).groupby(0)[2].mean())
    seconds = pd.DataFrame(rows)
    print(
        f"{size}, {kernel_names(engine.runner.network)}, identical tokens, {seconds['ours'].mean():.2f} s a request"
    )
    for name in (*others, "generate"):
        ratio = jackknife(seconds, lambda total, name=name: total[name] / total["ours"], log=True)
        print("  {:.3f}x ({:.3f} to {:.3f}) as fast as".format(*ratio), name)


def plain(size, device, options):
    take_turns(engine_for_one(size, device), size, {}, options)


def speculative(size, device, options):
    with ExitStack() as stack:
        others = {}
        if options.checkout:
            released = subprocess.Popen(
                [sys.executable, "-c", RELEASED, folder_of(size), folder_of("135M"), options.kernel],
                env=os.environ | {"PYTHONPATH": str(options.checkout.resolve() / "workflow")},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(released)

            def ask(prompt, count):
                order = [prompt, count, list(engine.tokenizer.end_ids), options.k]
                print(json.dumps(order), file=released.stdin, flush=True)
                return json.loads(released.stdout.readline())

            others["the checkout"] = ask
        engine = engine_for_one(size, device, options.k)
        take_turns(engine, size, others, options)


def sampling(size, device, options):
    engine, peer = Engine.load(folder_of(size), EngineSettings(), device), peer_of(size)
    sampler = SamplerSettings(temperature=0.7, top_p=0.9)
    timed_generate(peer, [1, 2], 2)
    for name in ("sampling", "sampling_full"):
        prompts = [
            engine.tokenizer.encode_prompt(each.messages(), 128, each.where)
            for each in read_prompts(PROMPTS / f"{name}.jsonl")
        ]
        ours, theirs = torch.zeros(2), torch.zeros(2)
        for turn in range(2):
            start = time.perf_counter()
            done = list(
                engine.run(
                    engine.prepare(each, 128, sampler, 100 * turn + i) for i, each in enumerate(prompts)
                )
            )
            ours += torch.tensor([sum(each.generated for each in done), time.perf_counter() - start])
            for prompt in prompts[turn::8]:  # its speed does not depend on how many calls there are
                tokens, seconds = timed_generate(
                    peer, prompt, 128, do_sample=True, temperature=0.7, top_p=0.9, top_k=0
                )
                theirs += torch.tensor([len(tokens), seconds])
        speed, peer_speed = ours[0] / ours[1], theirs[0] / theirs[1]
        print(
            f"{size}, {len(prompts)} prompts: {speed:.0f} against {peer_speed:.1f} tokens/s, {speed / peer_speed:.1f}x"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["plain", "speculative", "sampling"])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--kernel", default="auto")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--prompts", type=int)
    parser.add_argument("--k", type=int, default=4)
    parser.add_argument("--checkout", type=Path)
    arguments = parser.parse_args()
    gc.freeze()
    for model in arguments.models:
        cpu = open_device(Runtime(device="cpu", threads=2, cpu_kernel=arguments.kernel))
        globals()[arguments.benchmark](model, cpu, arguments)
