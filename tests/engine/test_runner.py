import dataclasses
import random

import pytest
import torch
from transformers import AutoModelForCausalLM

from inferlab.architecture.hub import model_folder
from inferlab.engine import linear
from inferlab.engine.batching import Batcher, Limits
from inferlab.engine.completion import Completion
from inferlab.engine.families import FAMILIES, require_supported
from inferlab.engine.greedy import GREEDY
from inferlab.engine.loading import load_runner
from inferlab.engine.runner import Feed, Runner, kernel_names
from inferlab.engine.sampler import SamplerState
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from tiny import SMOLLM, greedy, save_tiny_model, tiny_config, tiny_model


def engine_greedy(runner, prompt, count, end_ids=()):
    limits = Limits(1, len(prompt), len(prompt) + count)
    limits.reserve_on(runner)
    request = Completion(prompt, count, SamplerState(GREEDY, prompt, 0), 0, ignore_eos=False)
    (done,) = Batcher(runner, limits, end_ids).run([request])
    return done.token_ids[len(prompt) :]


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_tokens_equal_generate(family, device):
    model, prompt = tiny_model(family).to(device.torch_device), list(range(3, 20))
    expected = greedy(model, prompt, 20)
    assert engine_greedy(Runner(model, device), prompt, 20) == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_any_mix_of_chunks_gives_the_logits_of_whole_sequences(family, device):
    model, rng = tiny_model(family).to(device.torch_device), random.Random(1)
    texts = [[rng.randrange(256) for _ in range(length)] for length in (300, 23, 9)]
    with torch.no_grad():
        expected = [model(torch.tensor([text], device=model.device)).logits[0] for text in texts]
    runner = Runner(model, device)
    runner.reserve(3, 300)
    sequences, seen = [runner.open() for _ in texts], [[] for _ in texts]
    while live := [i for i, text in enumerate(texts) if sequences[i].length < len(text)]:
        chunks = {i: texts[i][sequences[i].length :][: rng.choice([1, 1, 4, 270])] for i in live}
        logits = runner.step([Feed(sequences[i], chunk, len(chunk)) for i, chunk in chunks.items()])
        for i, rows in zip(live, logits.split([len(chunk) for chunk in chunks.values()]), strict=True):
            seen[i].append(rows)
    for rows, truth in zip(seen, expected, strict=True):
        torch.testing.assert_close(torch.cat(rows), truth, atol=1e-3, rtol=1e-3)


@pytest.mark.hub
@pytest.mark.parametrize("name", [SMOLLM, "openai-community/gpt2"])
@pytest.mark.slow
def test_real_models_match_generate(name, cpu):
    folder = model_folder(name, "weights")
    tokenizer = Tokenizer(folder)
    prompt = tokenizer.encode_chat(
        [{"role": "user", "content": "Explain in two sentences why the sky is blue."}]
    )
    expected = greedy(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), prompt, 24)
    assert engine_greedy(load_runner(folder, cpu), prompt, 24, tokenizer.end_ids) == expected


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (lambda: tiny_config("mamba"), "mamba"),
        (lambda: tiny_config("bloom"), "bloom"),
        (lambda: tiny_config(quantization_config={"quant_method": "awq"}), "quantised"),
        (lambda: tiny_config(rope_parameters={"rope_type": "dynamic", "factor": 2.0}), "dynamic RoPE"),
        (lambda: tiny_config("qwen3", layer_types=["chunked_attention"] * 2), "chunked_attention"),
    ],
)
def test_other_architectures_are_refused_by_name(config, named):
    with pytest.raises(InputError, match=named):
        require_supported(config(), "some/model")


def test_a_checkpoint_with_missing_weights_is_refused(tmp_path, cpu):
    save_tiny_model(tmp_path)
    tiny_config(num_hidden_layers=3).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"lacks \d+ weights"):
        load_runner(tmp_path, cpu)


@pytest.mark.parametrize("rows", [0, 1, 5])
@pytest.mark.parametrize("kernel", ["auto", "onednn", "stock"])
@pytest.mark.parametrize("stored_as", [torch.bfloat16, torch.float16, torch.float32])
def test_every_kernel_gives_the_float64_product(stored_as, kernel, rows, cpu):
    torch.manual_seed(0)
    weight = (torch.randn(70, 33) * torch.logspace(-6, 1, 70)[:, None]).to(stored_as).float()
    bias, x = torch.randn(70) * weight.std(1), torch.randn(rows, 33)
    projection = linear.make_projection(weight, bias, dataclasses.replace(cpu, cpu_kernel=kernel))
    error = (projection(x) - (x.double() @ weight.double().T + bias)).abs() / weight.norm(dim=1)
    assert error.shape == (rows, 70) and (error < 1e-5).all()
    if stored_as == torch.float32:
        assert projection.kernel != "fbgemm"  # that would be quantisation


def test_builds_without_the_private_operators_use_the_stock_kernel(monkeypatch, cpu):
    monkeypatch.setattr(linear, "works_here", lambda kernel: False)
    assert kernel_names(Runner(tiny_model(), cpu).network) == "stock"
