import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import stats

from inferlab.engine.sampler import SamplerState, sample, stages
from inferlab.engine.settings import SamplerSettings

SETTINGS = st.builds(
    SamplerSettings,
    temperature=st.sampled_from([0.3, 1.0, 1.7]),
    top_k=st.sampled_from([0, -1, 1, 7, 500]),
    top_p=st.sampled_from([1.0, 0.9, 0.3, 1e-9]),
    min_p=st.sampled_from([0.0, 0.05, 1.0]),
    repetition_penalty=st.sampled_from([1.0, 1.3, 0.8]),
    order=st.shared(st.sampled_from(["vllm", "llama.cpp"])),
)
HISTORY = [3, 9, 9, 20, 41]


def processed(logits, states):
    return [logits, *(after for _, after in stages(logits, states))][-1]


def one(logits, history=(0,), breakers=(), **settings):
    state = SamplerState(SamplerSettings(**settings), history, 0, frozenset(breakers))
    return processed(logits[None], [state])[0]


def by_transformers(row, settings):
    temperature = [hf.TemperatureLogitsWarper(settings.temperature)]
    min_p = [hf.MinPLogitsWarper(settings.min_p)]
    top = [hf.TopKLogitsWarper(settings.top_k)] if settings.top_k > 0 else []
    top.append(hf.TopPLogitsWarper(settings.top_p))
    warpers = temperature + min_p + top if settings.order == "vllm" else top + min_p + temperature
    processors = hf.LogitsProcessorList(
        [hf.RepetitionPenaltyLogitsProcessor(settings.repetition_penalty), *warpers]
    )
    return processors(torch.tensor([HISTORY]), row[None].clone())[0]


@given(batch=st.lists(SETTINGS, min_size=1, max_size=4), seed=st.integers(0, 99))
def test_a_mixed_batch_equals_transformers_processors_row_by_row(batch, seed):
    logits = 3 * torch.randn(len(batch), 50, generator=torch.Generator().manual_seed(seed))
    ours = processed(logits, [SamplerState(settings, HISTORY, 0) for settings in batch])
    torch.testing.assert_close(
        ours, torch.stack([by_transformers(*pair) for pair in zip(logits, batch, strict=True)])
    )


@pytest.mark.parametrize(
    ("order", "expected"), [("vllm", [0.7353, 0.2647, 0, 0]), ("llama.cpp", [0.6897, 0.2483, 0.0621, 0])]
)
def test_the_order_of_temperature_and_top_p_matters(order, expected, device):
    logits = torch.tensor([0.5, 0.3, 0.15, 0.05], device=device.torch_device).log()
    assert one(logits, temperature=0.5, top_p=0.9, order=order).softmax(0).tolist() == pytest.approx(
        expected, abs=1e-4
    )


COPY = [0, 1, 2, 3, 4, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("history", "window", "breakers", "changes"),
    [
        (COPY, 64, [], {4: -2.45}),
        (COPY, 8, [], {4: -1.4}),
        (COPY, 6, [], {}),
        (COPY, 64, [1], {4: -0.8}),
        (COPY, 64, [2], {}),
        (COPY, 64, [4], {}),
        ([0, 1, 2, 2, 1, 2, 5, 0, 1, 2], 64, [], {2: -1.4, 5: -0.8}),
    ],
)
def test_dry_gives_llama_cpps_values(history, window, breakers, changes, device):
    logits = one(
        torch.zeros(6, device=device.torch_device),
        history,
        breakers,
        dry_multiplier=0.8,
        dry_penalty_last_n=window,
    )
    assert logits.tolist() == pytest.approx([changes.get(token, 0) for token in range(6)])


@given(history=st.lists(st.integers(0, 2), min_size=2, max_size=30))
def test_dry_kept_up_token_by_token_equals_its_definition(history):
    state = SamplerState(SamplerSettings(dry_multiplier=1, dry_base=2), history[:1], 0)
    for token in history[1:]:
        state.history.append(token)
        penalties = dict(zip(*state.history.dry(), strict=True))
    expected = {
        history[end]: 2.0 ** (length - 2)
        for length in range(2, len(history))
        for end in range(length, len(history))
        if history[end - length : end] == history[-length:]
    }
    assert penalties == pytest.approx(expected)


def test_dry_survives_a_very_long_loop():
    assert one(torch.zeros(3), [1] * 3000, dry_multiplier=0.8).isfinite().all()


@pytest.mark.parametrize(
    ("order", "expected"), [("vllm", [0, -1, -0.75, 0]), ("llama.cpp", [-0.75, -1, -0.75, 0])]
)
def test_presence_and_frequency_see_the_prompt_only_in_llama_cpps_order(order, expected):
    state = SamplerState(SamplerSettings(presence_penalty=0.5, frequency_penalty=0.25, order=order), [0], 0)
    for token in (1, 2, 1):
        state.history.append(token)
    assert processed(torch.zeros(1, 4), [state])[0].tolist() == expected


def test_draws_follow_the_distribution_and_zero_is_greedy(device):
    logits = torch.tensor([0.05, 0.5, 0.15, 0.3], device=device.torch_device).log().expand(4001, 4)
    cut = SamplerSettings(top_k=3)
    states = [SamplerState(cut, [0], seed) for seed in range(4000)]
    *drawn, greedy = sample(
        logits, [*states, SamplerState(SamplerSettings(temperature=0, order="llama.cpp"), [0], 0)]
    ).tolist()
    counts = [drawn.count(token) for token in range(4)]
    assert greedy == 1 and counts[0] == 0
    assert stats.chisquare(counts[1:], [4000 * p / 0.95 for p in (0.5, 0.15, 0.3)]).pvalue > 0.01


@pytest.mark.parametrize(
    "bad", [{"temperature": -1}, {"top_p": 0}, {"min_p": 2}, {"top_k": 1.5}, {"temperature": float("nan")}]
)
def test_values_out_of_range_are_refused(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        SamplerSettings(**bad)
