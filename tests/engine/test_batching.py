import pytest
import torch

from inferlab.engine.batching import Engine
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.errors import InputError
from tiny import greedy, save_tiny_model, tiny_model

PROMPTS = [
    list(range(start, start + length)) for start, length in ((1, 30), (50, 3), (90, 14), (7, 1), (120, 25))
]
GREEDY = SamplerSettings(temperature=0)
CRAMPED = EngineSettings(max_num_seqs=4, max_num_batched_tokens=9, kv_blocks=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


def run(engine, sampler, **options):
    requests = [engine.prepare(prompt, 30, sampler, seed, **options) for seed, prompt in enumerate(PROMPTS)]
    assert len(list(engine.run(requests))) == len(requests)
    return requests


def outputs(requests):
    return [[token.id for token in request.output] for request in requests]


def test_chunking_and_preemption_leave_the_tokens_of_generate(folder, device):
    requests = run(Engine.load(folder, CRAMPED, device), GREEDY)
    model = tiny_model(eos_token_id=256)
    assert outputs(requests) == [greedy(model, prompt, 30) for prompt in PROMPTS]
    assert any(request.preemptions for request in requests)


def test_draws_do_not_depend_on_the_neighbours(folder, device):
    sampler = SamplerSettings(temperature=2, top_p=0.9, repetition_penalty=1.1, dry_multiplier=0.8)
    alone = run(Engine.load(folder, EngineSettings(max_num_seqs=1), device), sampler)
    assert outputs(run(Engine.load(folder, CRAMPED, device), sampler)) == outputs(alone)


def test_logprobs_are_the_unmodified_models(folder, cpu):
    request = run(Engine.load(folder, CRAMPED, cpu), SamplerSettings(temperature=3, top_k=9), top_logprobs=3)[
        0
    ]
    with torch.no_grad():
        truth = tiny_model()(torch.tensor([request.token_ids])).logits[0, 29:-1].log_softmax(-1)
    for token, row in zip(request.output, truth, strict=True):
        assert token.logprob == pytest.approx(float(row[token.id]), abs=1e-3)
        assert [each for each, _ in token.alternatives] == row.topk(3).indices.tolist()


def test_an_end_token_stops_a_request_unless_it_is_ignored(folder, cpu):
    engine = Engine.load(folder, CRAMPED, cpu)
    engine.tokenizer.end_ids = {greedy(tiny_model(), PROMPTS[0], 1)[0]}
    engine = Engine(engine.runner, engine.tokenizer, CRAMPED)
    stopped, ignored = run(engine, GREEDY)[0], run(engine, GREEDY, ignore_eos=True)[0]
    assert (stopped.finish_reason, stopped.generated, ignored.finish_reason) == ("stop", 1, "length")


@pytest.mark.parametrize(
    ("prompt", "message"), [([1] * 70, "context of 80"), ([], "empty"), ([999], "vocabulary")]
)
def test_impossible_requests_are_refused(folder, cpu, prompt, message):
    with pytest.raises(InputError, match=message):
        Engine.load(folder, CRAMPED, cpu).prepare(prompt, 11, GREEDY, 0)
