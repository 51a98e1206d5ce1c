import copy
import random
from collections import Counter

import pytest
import torch

from inferlab.engine import verification
from inferlab.engine.batching import Batcher, Limits
from inferlab.engine.completion import Completion
from inferlab.engine.drafting import LookupDrafter, ModelDrafter, Speculation
from inferlab.engine.lookup import PromptLookup
from inferlab.engine.runner import Runner
from inferlab.engine.sampler import SamplerState
from inferlab.engine.settings import SamplerSettings
from tiny import chance_of_counts, greedy, tiny_model

RNG = random.Random(0)
PROMPTS = [RNG.choices(range(6), k=RNG.randint(1, 30)) for _ in range(20)]
GREEDY = SamplerSettings(temperature=0)
SMALL = {"vocab_size": 12}  # so that the text repeats, and a wrong draft is often right


def like(model, noise=0.1):
    draft = copy.deepcopy(model)
    with torch.no_grad():
        draft.lm_head.weight.add_(noise * torch.randn_like(draft.lm_head.weight))
    return draft


def batcher_of(model, drafter, k, limits, device, end_ids=frozenset()):
    def runner_of(model):
        runner = Runner(copy.deepcopy(model).to(device.torch_device), device)
        limits.reserve_on(runner)
        return runner

    if isinstance(drafter, torch.nn.Module):
        drafter = ModelDrafter(runner_of(drafter), model.config.vocab_size)
    return Batcher(runner_of(model), limits, end_ids, drafter and Speculation(drafter, k))


def run(batcher, prompts, tokens, sampler=GREEDY):
    """The requests, and what each gained in each step."""
    requests = [
        Completion(prompt, tokens, SamplerState(sampler, prompt, seed), 2, ignore_eos=False)
        for seed, prompt in enumerate(prompts)
    ]
    for request in requests:
        batcher.scheduler.add(request)
    gains, pool = [], batcher.scheduler.pool
    while len(batcher.scheduler):
        gains += [request.gained for request in batcher.step()]
        assert pool.total - pool.free == sum(
            pool.blocks_for(each.computed) for each in batcher.scheduler.running
        )
    return requests, gains


def answers(requests):
    return [[token.id for token in request.output] for request in requests]


@pytest.fixture(scope="module", params=["llama", "mistral"])
def truth(request):
    model = tiny_model(request.param, **SMALL)
    return model, [greedy(model, prompt, 40, eos_token_id=11) for prompt in PROMPTS]


@pytest.mark.parametrize("method", ["draft", "ngram"])
@pytest.mark.parametrize(
    ("concurrency", "is_cramped"), [(1, False), (4, False), (16, False), (4, True), (16, True)]
)
@pytest.mark.slow
def test_greedy_tokens_are_those_of_generate(truth, method, concurrency, is_cramped, device):
    model, expected = truth
    limits = Limits(concurrency, 21, 70, kv_blocks=6) if is_cramped else Limits(concurrency, 256, 70)
    drafter = like(model) if method == "draft" else LookupDrafter()
    requests, gains = run(batcher_of(model, drafter, 3, limits, device, {11}), PROMPTS, 40)
    assert answers(requests) == expected
    assert set(gains) == {1, 2, 3, 4} and any(each.preemptions for each in requests) == is_cramped


@pytest.mark.parametrize("k", [1, 3, 8])
@pytest.mark.parametrize("family", ["llama", "mistral", "gpt2"])
def test_one_request_gets_the_tokens_of_generate(family, k, device):
    model = tiny_model(family, **SMALL)
    expected = greedy(model, PROMPTS[0], 30)
    for drafter in (LookupDrafter(), like(model)):
        requests, gains = run(batcher_of(model, drafter, k, Limits(1, 64, 64), device), PROMPTS[:1], 30)
        assert answers(requests) == [expected] and sum(gains) == 30
    assert max(gains) > 1


@pytest.mark.parametrize("stop_at", range(8))
def test_an_accepted_draft_is_cut_at_the_first_end_token(stop_at, cpu):
    model, prompt = tiny_model(), PROMPTS[0]
    ends = [greedy(model, prompt, 8)[stop_at], 263]
    requests, _ = run(batcher_of(model, model, 3, Limits(1, 64, 64), cpu, set(ends)), [prompt], 20)
    assert answers(requests) == [greedy(model, prompt, 20, eos_token_id=ends)]


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(("target_size", "draft_size"), [(264, 20), (20, 264)])
def test_embeddings_padded_to_other_sizes_work(target_size, draft_size, temperature, cpu):
    model, draft = tiny_model(vocab_size=target_size), tiny_model(seed=1, vocab_size=draft_size)
    batcher = batcher_of(model, draft, 3, Limits(1, 64, 64), cpu)
    (answer,) = answers(run(batcher, PROMPTS[:1], 20, SamplerSettings(temperature=temperature))[0])
    assert len(answer) == 20 and max(answer) < target_size
    assert temperature or answer == greedy(model, PROMPTS[0], 20)


def test_prompt_lookup_prefers_the_longest_then_the_latest_match():
    assert PromptLookup().continuation([5, 1, 2, 7, 8, 1, 2, 9, 5, 1, 2], 2) == [7, 8]
    assert PromptLookup().continuation([1, 2, 7, 1, 2, 9, 1, 2], 4) == [9, 1, 2, 9]
    assert PromptLookup().continuation([1, 2, 3], 2) == []


def test_a_perfect_draft_is_always_accepted_with_one_step_of_the_target_for_all(cpu):
    model = tiny_model()
    batcher = batcher_of(model, model, 3, Limits(16, 512, 70), cpu)
    sizes, step = [], batcher.runner.step
    batcher.runner.step = lambda feeds: sizes.append([len(each.tokens) for each in feeds]) or step(feeds)
    run(batcher, PROMPTS[:16], 11)
    assert sizes[1:] == [[4] * 16, [4] * 16, [2] * 16]


def test_penalties_and_logprobs_see_the_drafts_that_stood(cpu):
    model, limits = tiny_model(**SMALL), Limits(4, 64, 70)
    sampler = SamplerSettings(
        temperature=0, repetition_penalty=1.3, frequency_penalty=0.2, dry_multiplier=0.8
    )
    plain, _ = run(batcher_of(model, None, 0, limits, cpu), PROMPTS[:6], 30, sampler)
    drafted, gains = run(batcher_of(model, model, 4, limits, cpu), PROMPTS[:6], 30, sampler)
    assert answers(drafted) == answers(plain) and max(gains) > 2
    for ours, theirs in zip(drafted, plain, strict=True):
        assert [each.logprob for each in ours.output] == pytest.approx(
            [each.logprob for each in theirs.output], abs=1e-3
        )


@pytest.mark.parametrize("method", ["draft", "ngram"])
def test_a_sampled_answer_does_not_depend_on_its_neighbours(method, cpu):
    model, sampler = tiny_model(**SMALL), SamplerSettings(temperature=1.5, top_p=0.9)
    draft, found = like(model), []
    for concurrency in (1, 8):
        drafter = draft if method == "draft" else LookupDrafter()
        batcher = batcher_of(model, drafter, 3, Limits(concurrency, 512, 70), cpu)
        found.append(answers(run(batcher, PROMPTS[:10], 30, sampler)[0]))
    assert found[0] == found[1]


def chance_of_the_sample(method, cpu):
    """A chi-square test of whole four-token answers against their probabilities under transformers."""
    options, prompt = {"vocab_size": 4, "num_hidden_layers": 1}, [1, 2, 3, 1, 2, 0, 3, 1, 2]
    model, temperature, draws = tiny_model(**options), 2.0, 3000
    drafter = tiny_model(seed=1, **options) if method == "draft" else LookupDrafter(shortest=1)
    batcher = batcher_of(model, drafter, 2, Limits(16, 60, 32), cpu)
    requests, _ = run(batcher, [prompt] * draws, 4, SamplerSettings(temperature=temperature))
    return chance_of_counts(model, prompt, Counter(map(tuple, answers(requests))), temperature)


@pytest.mark.parametrize("method", ["draft", "ngram"])
@pytest.mark.slow
def test_batched_sampling_has_the_targets_distribution(method, cpu):
    assert chance_of_the_sample(method, cpu) > 0.01


@pytest.mark.slow
def test_that_test_fails_when_the_residual_draw_is_broken(cpu, monkeypatch):
    monkeypatch.setattr(verification, "residual", lambda p, q: p)
    assert chance_of_the_sample("draft", cpu) < 1e-4


@pytest.mark.parametrize("method", ["draft", "ngram"])
@pytest.mark.slow
def test_that_test_fails_when_rejected_drafts_stay_in_the_cache(method, cpu, monkeypatch):
    monkeypatch.setattr(
        Batcher, "_roll_back", lambda self, request: self.scheduler.accept(request, request.gained - 1)
    )
    assert chance_of_the_sample(method, cpu) < 1e-4
