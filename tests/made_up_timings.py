"""Timings from a made-up GPU with known physics, in the layouts of other tools."""

import itertools

import numpy as np
import pandas as pd

from inferlab.architecture.matrix import Matrix
from inferlab.architecture.operators import Role
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import LayerCache, Sizing
from inferlab.formats.traces import TRACE
from inferlab.records.tables import as_frame
from inferlab.step import StepPrice
from inferlab.timings.pricer import StepPricer, Verdict

SHAPE = ModelShape("llama", 10, 1024, 8, 2, 128, 6144, 0, 8192, 4096)
# 2 GiB of weights, and 10 KiB for a token.
SIZING = Sizing(
    2**30,
    2**30,
    [LayerCache("full_attention", 8, 2, 256, 2048)] * 10,
    (
        Matrix(Role.MLP_UP, 1024, 8192, "bf16", 16, layers=128),
        Matrix(Role.HEAD, 1024, 6144, "bf16", 16, copies=0),
    ),
)
CHUNKS = [16, 48, 64, 96, 128, 160, 256, 320, 512, 768, 1024]
CONTEXTS = [0, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]
DECODES = [1, 2, 4, 8, 32]
LAYER_OPERATORS = ["layernorm", "qkv_proj", "o_proj", "gate_up_proj", "down_proj", "rotary_emb", "act_fn"]


def prefill_ms(chunk, context):
    return 0.01 + 2e-5 * np.ceil(chunk / 128) * (context + chunk / 2)


def decode_ms(count, total):
    return 0.008 + 1e-4 * count + 2e-6 * total


def mixed_ms(chunk, context, total):
    return prefill_ms(chunk, context) + 5e-6 * total


def dense_ms(size):
    return 0.05 + 1e-4 * size


def step_ms(attention_ms, tokens, logit_rows):
    """Eight operators a layer, the norm being called twice; two for the tokens of a step, and two for its logits."""
    head_ms = 2 * dense_ms(logit_rows) if logit_rows else 0
    return SHAPE.layers * (attention_ms + 8 * dense_ms(tokens)) + 2 * dense_ms(tokens) + head_ms


def prefills(noise=0.0, seed=0):
    table = pd.DataFrame(itertools.product(CHUNKS, CONTEXTS), columns=["prefill_chunk_size", "kv_cache_size"])
    times = prefill_ms(table["prefill_chunk_size"], table["kv_cache_size"])
    return table, times * np.exp(np.random.default_rng(seed).normal(0, noise, len(table)))


def vidur_table(**overrides):
    """The timer of the operator that did not run is not zero, as in real files."""
    shapes, times = prefills()
    timers = "time_stats.attn_prefill.median", "time_stats.attn_decode.median"
    prefill = shapes.assign(batch_size=1, is_prefill=True, **dict(zip(timers, (times, 0.003), strict=True)))
    decode = pd.DataFrame(itertools.product(DECODES, CONTEXTS[1:]), columns=["batch_size", "kv_cache_size"])
    times = decode_ms(decode["batch_size"], decode["batch_size"] * decode["kv_cache_size"])
    decode = decode.assign(
        prefill_chunk_size=0, is_prefill=False, **dict(zip(timers, (0.003, times), strict=True))
    )
    labels = {
        "n_embd": 1024,
        "n_q_head": 8,
        "n_kv_head": 2,
        "block_size": 16,
        "num_tensor_parallel_workers": 1,
    }
    return pd.concat([prefill, decode], ignore_index=True).assign(**labels | overrides)


def write_llmservingsim(folder, tp=1):
    rank = folder / f"tp{tp}"
    rank.mkdir(parents=True)
    rows = [(q, kv, 0, 0, prefill_ms(q, kv)) for q in CHUNKS for kv in CONTEXTS]
    batches = list(itertools.product(DECODES, CONTEXTS[1:]))
    rows += [(0, 0, n, kv, decode_ms(n, n * kv)) for n, kv in batches]
    rows += [
        (q, c, n, kv, mixed_ms(q, c, n * kv))
        for q in CHUNKS[::2]
        for c in (0, 512, 4096)
        for n, kv in batches
    ]
    names = ["prefill_chunk", "kv_prefill", "n_decode", "kv_decode", "time_us"]
    pd.DataFrame(rows, columns=names).eval("time_us = time_us * 1000").to_csv(
        rank / "attention.csv", index=False
    )
    for name, unit, operators in (
        ("dense", "tokens", [*LAYER_OPERATORS, "embedding", "final_layernorm"]),
        ("per_sequence", "sequences", ["lm_head", "sampler"]),
    ):
        rows = [(operator, 2**i, 1e3 * dense_ms(2**i)) for operator in operators for i in range(12)]
        pd.DataFrame(rows, columns=["layer", unit, "time_us"]).to_csv(rank / f"{name}.csv", index=False)
    return folder


class LinearPricer(StepPricer):
    """The least that a pricer must have."""

    verdict = Verdict(True, "made up")

    def price(self, step):
        cached = sum(step.decodes) + sum(chunk.cached for chunk in (*step.prefills, *step.drafts))
        ms = 5 + 0.05 * step.tokens() + 1e-4 * cached + 0.01 * step.logits()
        return StepPrice(ms, ms, ms, False, ())


def trace_of(*requests):
    names = ["arrival_s", "prompt_tokens", "output_tokens", "prefix_hashes"]
    return as_frame([dict(zip(names, each, strict=False)) for each in requests], TRACE)
