import copy
import dataclasses
import gc
import random
import weakref

import pytest
import torch

from emulated_gpu import emulated_gpu
from inferlab.architecture.config import shape_of
from inferlab.engine.families import FAMILIES, UNFUSED
from inferlab.engine.graphs import TOKEN_SIZES, all_graph_sizes, graph_sizes, why_no_graphs
from inferlab.engine.kv_store import SPARE_ROWS, KVStore
from inferlab.engine.loading import random_runner
from inferlab.engine.packing import Sizes, Span, pack
from inferlab.engine.runner import Feed, Runner
from inferlab.hardware.device import open_named_device
from tiny import tiny_config, tiny_model

# Prefills, decodes, sequences that sit out, a mixed step and drafts, out of the order of their slots.
SCHEDULE = [{0: 7, 1: 2, 2: 9}, {2: 1, 0: 1, 1: 1}, {1: 1}, {2: 1, 0: 5}, {1: 3, 0: 3, 2: 3}, {0: 1, 2: 1}]


@pytest.fixture
def gpu(monkeypatch):
    with emulated_gpu(monkeypatch) as emulated:
        yield emulated


def run_schedule(runner):
    """Each sequence's tokens and all their logits."""
    rng, sequences = random.Random(0), [runner.open() for _ in range(3)]
    texts, seen = [[], [], []], [[], [], []]
    for counts in SCHEDULE:
        chunks = {index: rng.choices(range(256), k=count) for index, count in counts.items()}
        logits = runner.step([Feed(sequences[index], chunk, len(chunk)) for index, chunk in chunks.items()])
        for (index, chunk), rows in zip(chunks.items(), logits.split(list(counts.values())), strict=True):
            texts[index] += chunk
            seen[index].append(rows)
    return texts, [torch.cat(rows) for rows in seen]


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - set(UNFUSED)))
def test_replayed_steps_give_transformers_logits_and_capture_nothing(family, gpu):
    (device, log), model = gpu, tiny_model(family)
    reference, runner = copy.deepcopy(model), Runner(model, device)
    runner.reserve(3, 20, most_tokens=18)
    captures = log.captures
    for text, logits in zip(*run_schedule(runner), strict=True):
        truth = reference(torch.tensor([text])).logits[0]
        torch.testing.assert_close(logits, truth, atol=1e-3, rtol=1e-3)
    assert (log.captures, log.replays) == (captures, len(SCHEDULE))


@pytest.mark.cuda
@pytest.mark.parametrize("family", sorted(set(FAMILIES) - set(UNFUSED)))
def test_graphs_equal_eager_steps_on_a_gpu(family):
    device, logits = open_named_device("cuda"), []
    config = tiny_config(family, hidden_size=128, head_dim=32, intermediate_size=128)
    if reason := why_no_graphs(shape_of(config), device):
        pytest.skip(reason)
    for own in (device, dataclasses.replace(device, uses_graphs=False)):
        runner = random_runner(copy.deepcopy(config), own)
        runner.reserve(3, 20)
        logits.append(torch.cat(run_schedule(runner)[1]))
    assert ((logits[0] - logits[1]).norm(dim=1) <= 0.05 * logits[1].norm(dim=1)).all()


@pytest.mark.parametrize("family", UNFUSED)
def test_attention_that_no_kernel_has_runs_eagerly_and_says_why(family, gpu):
    device, log = gpu
    runner = Runner(tiny_model(family), device)
    runner.reserve(3, 20)
    run_schedule(runner)
    assert UNFUSED[family] in why_no_graphs(runner.shape, device) and log.captures == 0


def test_every_step_that_fits_has_a_graph_whose_fillers_stay_in_the_spare_rows(cpu):
    rng, shape = random.Random(0), shape_of(tiny_config())
    for _ in range(40):
        store = KVStore(shape, rng.randint(1, 70), rng.choice([1, 2, 30, 256, 257, 5000]), cpu)
        most_tokens = rng.choice([1, 3, 70, 600])
        captured = set(all_graph_sizes(store, most_tokens))
        for _ in range(30):
            spans, most_new = [], rng.choice([1, 4, 300])
            for slot in sorted(rng.sample(range(store.slots), rng.randint(1, store.slots))):
                new = rng.randint(1, min(most_new, store.capacity))
                if sum(span.new for span in spans) + new <= min(most_tokens, TOKEN_SIZES[-1]):
                    spans.append(Span(slot, rng.randint(0, store.capacity - new), new))
            if spans:
                step = Sizes.of(spans)
                sizes = graph_sizes(step, store)
                values = pack(store, spans, [1] * step.tokens, sizes)
                fillers = values[2 * sizes.tokens + step.tokens : 3 * sizes.tokens]
                assert sizes in captured and len(values) == 3 * (sizes.tokens + sizes.sequences) + 2
                assert all(0 <= row - store.spare_row < SPARE_ROWS for row in fillers)


def test_a_store_is_freed_before_the_next_is_built(gpu, monkeypatch):
    runner = Runner(tiny_model(), gpu[0])
    runner.reserve(2, 8)
    old, alive, build = weakref.ref(runner.store), [], KVStore.__init__

    def building(store, shape, slots, *others):
        alive.append((slots, old() is not None))
        build(store, shape, slots, *others)

    monkeypatch.setattr(KVStore, "__init__", building)
    gc.disable()
    try:
        runner.reserve(3, 8)
    finally:
        gc.enable()
    assert (3, False) in alive
