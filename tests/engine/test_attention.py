import random

import pytest
import torch
from torch.nn.attention import varlen as torch_varlen
from torch.profiler import profile

from emulated_gpu import emulated_gpu, flash
from inferlab.architecture.shape import ModelShape
from inferlab.engine import varlen
from inferlab.engine.attention import StepAttention, backend_name, packed_step, why_not_varlen
from inferlab.engine.graphs import graph_sizes
from inferlab.engine.kv_store import KVStore
from inferlab.engine.packing import Sizes, Span
from inferlab.engine.scoring import Scoring
from inferlab.hardware.device import open_named_device

CAPACITY = 1200


def shape_of(q_heads, kv_heads, head_dim=16, family="llama"):
    return ModelShape(family, 1, 32, q_heads, kv_heads, head_dim, 10, 0, None)


def by_definition(q, cache, cached, window):
    """cache [keys, 2K, D]."""
    keys, values = (
        part.repeat_interleave(q.shape[1] // part.shape[1], 1) for part in cache.double().chunk(2, 1)
    )
    rows = []
    for offset, query in enumerate(q.double()):
        end = cached + offset + 1
        seen = slice(max(0, end - (window or end)), end)
        weights = (torch.einsum("hd,khd->hk", query, keys[seen]) * 0.3).softmax(-1)
        rows.append(torch.einsum("hk,khd->hd", weights, values[seen]))
    return torch.stack(rows)


def random_spans(rng):
    news = rng.choice([[1], [1, 1, 1, 2, 5], [1, 1, 65, 260]])  # decodes, with drafts, with prefills
    slots = sorted(rng.sample(range(8), rng.randint(1, 5)))
    return [
        Span(slot, rng.choice([0, rng.randrange(40), rng.randrange(900)]), rng.choice(news)) for slot in slots
    ]


def check_random_step(seed, device, is_varlen, tolerance):
    """Whatever a query must not see is NaN, so a read of padding shows even under a mask."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    kv_heads, window = rng.choice([1, 2, 3]), rng.choice([None, None, 1, 5, 300])
    shape, spans = shape_of(kv_heads * rng.choice([1, 2, 4, 7]), kv_heads), random_spans(rng)
    store = KVStore(shape, 8, CAPACITY, device)
    store.memory.fill_(torch.nan)
    caches = []
    for span in spans:
        cache = store.layers[0, span.slot * CAPACITY :][: span.cached]
        cache[max(0, span.cached + 1 - (window or CAPACITY)) :].normal_()
        caches.append(cache.clone())
    sizes = graph_sizes(Sizes.of(spans), store) if is_varlen and seed % 2 else None
    packed = packed_step(store, spans, sizes=sizes)
    qkv = store.memory.new_empty(len(packed.rows), shape.q_heads + 2 * kv_heads, 16).normal_()
    q, kv = qkv.split([shape.q_heads, 2 * kv_heads], 1)
    output = StepAttention(store, packed, is_varlen)(0, q, kv, Scoring(0.3, window))
    assert output.isfinite().all()
    first = 0
    for span, cache in zip(spans, caches, strict=True):
        own = slice(first, first := first + span.new)
        truth = by_definition(q[own], torch.cat([cache, kv[own]]), span.cached, window)
        torch.testing.assert_close(output[own].double(), truth, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [
        ("cpu", "float32", 1e-5),
        ("cpu", "bfloat16", 5e-2),
        pytest.param("cuda", "float32", 1e-4, marks=pytest.mark.cuda),
        pytest.param("cuda", "float16", 1e-2, marks=pytest.mark.cuda),
        pytest.param("cuda", "auto", 5e-2, marks=pytest.mark.cuda),
    ],
)
@pytest.mark.slow
def test_any_step_equals_the_float64_definition(name, dtype, tolerance):
    device = open_named_device(name, dtype)
    for is_varlen in {False, why_not_varlen(shape_of(4, 2), device) is None}:
        for seed in range(60):
            check_random_step(seed, device, is_varlen, tolerance)


@pytest.fixture(params=["torch 2.13", "torch 2.11"])
def gpu(request, monkeypatch):
    def of_2_11(
        query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, return_aux=None, scale=None, window_size=()
    ):
        raise AssertionError("it would read every row up to the next sequence")

    if request.param == "torch 2.11":
        monkeypatch.setattr(torch_varlen, "varlen_attn", of_2_11)
    varlen._call.cache_clear()
    with emulated_gpu(monkeypatch) as emulated:
        yield emulated
    varlen._call.cache_clear()


@pytest.mark.slow
def test_one_call_of_the_variable_length_kernel_gives_any_step(gpu):
    device, log = gpu
    for seed in range(60):
        check_random_step(seed, device, True, 1e-5)
    assert len(log.calls) == 60 and backend_name(shape_of(4, 2), device) == "torch_varlen_flash"


@pytest.mark.parametrize("window", [None, 128])
@pytest.mark.parametrize("q_heads", [2, 8])
def test_a_long_decode_splits_its_keys_and_reads_only_its_window(gpu, q_heads, window):
    device, log = gpu
    store = KVStore(shape_of(q_heads, 2), 1, 8192, device)
    attention = StepAttention(store, packed_step(store, [Span(0, 8000, 1)]), is_varlen=True)
    attention(0, torch.ones(1, q_heads, 16), torch.ones(1, 4, 16), Scoring(1, window))
    assert log.calls == [(window or 8001, True)]


def refuses(*args, **options):
    raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")


def ignores_windows(*args, **options):
    return flash(*args, **options | {"window_size_left": -1})


@pytest.mark.parametrize(("kernel", "reason"), [(refuses, "Ampere"), (ignores_windows, "wrong result")])
def test_a_kernel_that_fails_its_trial_is_not_used_and_says_why(monkeypatch, kernel, reason):
    with emulated_gpu(monkeypatch, kernel) as (device, _):
        assert reason in why_not_varlen(shape_of(4, 2), device)
        assert backend_name(shape_of(4, 2), device) != "torch_varlen_flash"


def test_a_long_prefill_allocates_no_mask_in_its_layers(cpu):
    store = KVStore(shape_of(1, 1, 8), 1, 2**15, cpu)
    q, kv, spans = torch.ones(512, 1, 8), torch.ones(512, 2, 8), [Span(0, 2**15 - 512, 512)]
    StepAttention(store, packed_step(store, spans), is_varlen=False)(0, q, kv, Scoring(1))
    with profile(profile_memory=True) as profiled:
        StepAttention(store, packed_step(store, spans), is_varlen=False)(0, q, kv, Scoring(1))
    assert 0 < max(event.cpu_memory_usage for event in profiled.events()) < 2**20  # one tile's mask is 32 MiB
