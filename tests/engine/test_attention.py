import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inferlab.architecture.shape import ModelShape
from inferlab.engine.attention import Scoring, Span, StepAttention
from inferlab.engine.kv_store import KVStore
from inferlab.hardware.device import open_device
from inferlab.settings import Runtime

SHAPE = ModelShape("llama", 1, 32, 4, 2, 8, 10, 0, None)
LENGTHS = st.lists(st.tuples(st.integers(0, 40), st.sampled_from([1, 1, 2, 7, 260])), min_size=1, max_size=4)


def by_definition(q, cache, cached, window):
    keys, values = (part.repeat_interleave(2, 0) for part in cache.double().chunk(2))
    rows = []
    for offset, query in enumerate(q.double()):
        end = cached + offset + 1
        seen = slice(max(0, end - (window or end)), end)
        weights = (torch.einsum("hd,hkd->hk", query, keys[:, seen]) * 0.3).softmax(-1)
        rows.append(torch.einsum("hk,hkd->hd", weights, values[:, seen]))
    return torch.stack(rows)


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [
        ("cpu", "float32", 1e-5),
        ("cpu", "bfloat16", 5e-2),
        pytest.param("cuda", "float32", 1e-4, marks=pytest.mark.cuda),
        pytest.param("cuda", "bfloat16", 5e-2, marks=pytest.mark.cuda),
    ],
)
@given(lengths=LENGTHS, window=st.sampled_from([None, 5]), batched=st.booleans())
def test_any_step_equals_the_float64_definition(name, dtype, tolerance, lengths, window, batched):
    device = open_device(Runtime(device=name, dtype=dtype))
    torch.manual_seed(0)
    spans = [Span(2 * (len(lengths) - index) - 1, *pair) for index, pair in enumerate(lengths)]
    store = KVStore(SHAPE, 8, 300, device)
    before = store.layers[0].normal_().clone()
    q, kv = torch.randn(2, sum(span.new for span in spans), 4, 8).to(device.torch_device, device.dtype)
    output = StepAttention(store, spans, batched)(0, q, kv, Scoring(0.3, window))
    pieces = (tensor.split([span.new for span in spans]) for tensor in (q, kv, output))
    for span, queries, new, result in zip(spans, *pieces, strict=True):
        cache = torch.cat([before[span.slot, :, : span.cached], new.transpose(0, 1)], 1)
        truth = by_definition(queries, cache, span.cached, window)
        torch.testing.assert_close(result.double(), truth, atol=tolerance, rtol=0)
