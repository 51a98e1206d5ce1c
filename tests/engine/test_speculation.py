import copy
from collections import Counter

import pytest

from inferlab.engine import speculation
from inferlab.engine.proposers import DraftModel, PromptLookup
from inferlab.engine.runner import Runner
from inferlab.engine.speculation import Draw, generate
from tiny import chance_of_counts, greedy, tiny_model

PROMPT = [1, 2, 3, 1, 2, 0, 3, 1, 2]


def runner_of(model, device):
    runner = Runner(copy.deepcopy(model).to(device.torch_device), device)
    runner.reserve(1, 64)
    return runner


class SometimesWrong(DraftModel):
    def propose(self, tokens, k, draw):
        proposal = super().propose(tokens, k, draw)
        if len(tokens) % 5 < 2:
            proposal.tokens[len(tokens) % k] ^= 1
        return proposal


@pytest.mark.parametrize("k", [1, 3, 8])
@pytest.mark.parametrize("family", ["llama", "mistral", "gpt2"])
def test_greedy_speculation_gives_the_tokens_of_generate(family, k, device):
    model = tiny_model(family)
    expected, target = greedy(model, PROMPT, 30), runner_of(model, device)
    draft = SometimesWrong(runner_of(model, device), 264)
    for proposer in (PromptLookup(), draft):
        result = generate(target, PROMPT, 30, (), Draw(0, 0, device.torch_device), proposer, k)
        assert result.token_ids == expected and len(result.margins) == 30
        assert 1 + sum(each.emitted for each in result.rounds) == 30
    assert any(each.rejected for each in result.rounds) and any(each.accepted for each in result.rounds)


@pytest.mark.parametrize("stop_at", range(8))
def test_a_perfect_draft_is_never_rejected_and_stops_at_the_first_end_token(stop_at, cpu):
    model = tiny_model()
    ends = [greedy(model, PROMPT, 8)[stop_at], 263]
    draft = DraftModel(runner_of(model, cpu), 264)
    result = generate(runner_of(model, cpu), PROMPT, 20, ends, Draw(0, 0, cpu.torch_device), draft, 3)
    assert result.token_ids == greedy(model, PROMPT, 20, eos_token_id=ends)
    assert not any(each.rejected for each in result.rounds)


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(("target_size", "draft_size"), [(264, 20), (20, 264)])
def test_embeddings_padded_to_other_sizes_work(target_size, draft_size, temperature, cpu):
    model = tiny_model(vocab_size=target_size)
    draft = DraftModel(runner_of(tiny_model(seed=1, vocab_size=draft_size), cpu), target_size)
    result = generate(runner_of(model, cpu), PROMPT, 20, (), Draw(temperature, 0, cpu.torch_device), draft, 3)
    assert len(result.token_ids) == 20 and max(result.token_ids) < target_size
    assert temperature or result.token_ids == greedy(model, PROMPT, 20)


def test_prompt_lookup_prefers_the_longest_then_the_latest_match():
    assert PromptLookup().propose([5, 1, 2, 7, 8, 1, 2, 9, 5, 1, 2], 2, None).tokens == [7, 8]
    assert PromptLookup().propose([1, 2, 7, 1, 2, 9, 1, 2], 4, None).tokens == [9, 1, 2, 9]
    assert PromptLookup().propose([1, 2, 3], 2, None).tokens == []


def chance_of_the_sample(method, cpu):
    """A chi-square test of whole four-token answers against their probabilities under transformers."""
    options = {"vocab_size": 4, "num_hidden_layers": 1}
    model, temperature, draws = tiny_model(**options), 2.0, 1200
    target = runner_of(model, cpu)
    proposer = PromptLookup(shortest=1)
    if method == "draft":
        proposer = DraftModel(runner_of(tiny_model(seed=1, **options), cpu), 4)
    counts = Counter(
        tuple(
            generate(target, PROMPT, 4, (), Draw(temperature, seed, cpu.torch_device), proposer, 2).token_ids
        )
        for seed in range(draws)
    )
    return chance_of_counts(model, PROMPT, counts, temperature)


@pytest.mark.parametrize("method", ["draft", "ngram"])
@pytest.mark.slow
def test_sampled_speculation_has_the_targets_distribution(method, cpu):
    assert chance_of_the_sample(method, cpu) > 0.01


@pytest.mark.parametrize("method", ["draft", "ngram"])
@pytest.mark.slow
def test_that_test_fails_when_the_residual_draw_is_broken(method, cpu, monkeypatch):
    monkeypatch.setattr(speculation, "residual", lambda p, q: p)
    assert chance_of_the_sample(method, cpu) < 1e-4
