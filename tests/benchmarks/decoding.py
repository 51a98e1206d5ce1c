"""The engine beside transformers: python tests/benchmarks/decoding.py plain|speculative|sampling MODEL...

MODEL is a SmolLM2 size such as 135M. Both sides compute in float32 on two CPU threads from the same
checkpoint, and take turns prompt by prompt. Times include the prefill and leave out loading.
"""

import argparse
import gc
import time

import torch
from transformers import AutoModelForCausalLM

from inferlab.architecture.hub import model_folder
from inferlab.engine.batching import Engine
from inferlab.engine.runner import kernel_names
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.formats.prompts import read_prompts
from inferlab.hardware.device import open_device
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame
from inferlab.settings import Runtime
from inferlab.studies.speculative import analyze, tables
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.forecast import forecast
from inferlab.studies.speculative.measure import sweep
from inferlab.studies.speculative.measure_agreement import measure_agreement, measure_costs
from inferlab.studies.speculative.settings import Decoding
from inferlab.workflow_root import WORKFLOW_ROOT

PROMPTS = WORKFLOW_ROOT / "data/prompts"


def folder_of(size):
    return model_folder(f"HuggingFaceTB/SmolLM2-{size}-Instruct", "weights")


def peer_of(size):
    return AutoModelForCausalLM.from_pretrained(folder_of(size), dtype=torch.float32)


def timed_generate(model, prompt, count, **options):
    ids, start = torch.tensor([prompt]), time.perf_counter()
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, **options)
    return output[0, len(prompt) :].tolist(), time.perf_counter() - start


def load_bench(size, decoding, device):
    sizes = {"target": size} | ({"draft": "135M"} if "draft" in decoding.methods else {})
    models = {role: (each, folder_of(each)) for role, each in sizes.items()}
    return Bench.load(models, str(PROMPTS / "speculative.jsonl"), decoding, device)


def plain(size, device, options):
    decoding = Decoding(methods=["ngram"], max_new_tokens=options.tokens, max_prompts=options.prompts)
    bench, peer = load_bench(size, decoding, device), peer_of(size)
    bench.run(next(iter(bench.prompts)), "baseline", 0, tokens=2)
    timed_generate(peer, [1, 2], 2)
    ours = theirs = 0
    for prompt, tokens in bench.prompts.items():
        expected, seconds = timed_generate(peer, tokens, options.tokens, do_sample=False)
        result = bench.run(prompt, "baseline", 0)
        assert result.token_ids == expected
        ours, theirs = ours + result.total_s, theirs + seconds
    print(f"{size}, {kernel_names(bench.target.network)}: plain decoding is {theirs / ours:.2f}x generate")


def speculative(size, device, options):
    decoding = Decoding(
        methods=["draft"], k=options.k, max_new_tokens=options.tokens, max_prompts=options.prompts
    )
    bench = load_bench(size, decoding, device)
    runs, rounds = sweep(bench, 1, Journal())
    summary = as_frame(
        analyze.summary(as_frame(runs, tables.RUNS), as_frame(rounds, tables.ROUNDS), 0), tables.SUMMARY
    )
    agreement = as_frame(measure_agreement(bench, Journal()), tables.AGREEMENT)
    foreseen = as_frame(
        forecast(agreement, as_frame(measure_costs(bench), tables.COST_SAMPLES), decoding), tables.FORECAST
    )
    table = summary.merge(foreseen).set_index("k")
    print(
        table[
            [
                "alpha",
                "c",
                "v",
                "textbook_speedup",
                "predicted_speedup",
                "forecast_speedup",
                "measured_speedup",
            ]
        ]
        .round(2)
        .to_string()
    )
    best, picked = table["measured_speedup"].idxmax(), table["best"].idxmax()
    print(
        f"{size}: the prediction with v errs by {table['prediction_error_pct'].abs().mean():.1f}% on average"
    )
    share = table["measured_speedup"][picked] / table["measured_speedup"][best]
    print(f"{size}: k = {picked} is forecast, at {share:.1%} of the speed of k = {best}")
    if options.no_peer:
        return

    peer, assistant = peer_of(size), peer_of("135M")
    timed_generate(peer, [1, 2], 2, assistant_model=assistant)
    seconds = dict.fromkeys(["ours", "generate", "assisted", "assisted at our k"], 0)
    stock = assistant.generation_config
    fixed = type(stock)(**stock.to_diff_dict())
    # generate ignores its own num_assistant_tokens argument.
    fixed.update(
        num_assistant_tokens=int(best),
        num_assistant_tokens_schedule="constant",
        assistant_confidence_threshold=0,
    )
    for prompt, tokens in bench.prompts.items():
        result = bench.run(prompt, "draft", int(best))
        seconds["ours"] += result.total_s
        for name, config in (("generate", None), ("assisted", stock), ("assisted at our k", fixed)):
            assistant.generation_config = config or stock
            expected, taken = timed_generate(
                peer, tokens, options.tokens, do_sample=False, assistant_model=config and assistant
            )
            assert result.token_ids == expected
            seconds[name] += taken
    print(
        f"{size}, k = {best}, identical tokens:",
        {name: f"{each / seconds['ours']:.2f}x" for name, each in seconds.items()},
    )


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
    parser.add_argument("--k", type=int, nargs="+", default=[1, 2, 3, 4, 6, 8])
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    gc.freeze()
    for model in arguments.models:
        cpu = open_device(Runtime(device="cpu", threads=2, cpu_kernel=arguments.kernel))
        globals()[arguments.benchmark](model, cpu, arguments)
