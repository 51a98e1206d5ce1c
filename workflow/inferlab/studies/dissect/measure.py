"""The request on the real weights: its first token, its answers and its times."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel, folder_at_hand
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.batching import Engine
from inferlab.engine.families import require_supported
from inferlab.engine.runner import Feed, Runner
from inferlab.engine.sampler import SamplerState, stages
from inferlab.engine.settings import EngineSettings
from inferlab.errors import InputError
from inferlab.hardware.device import Device
from inferlab.hardware.noise import fill_with_noise
from inferlab.records.journal import progress
from inferlab.records.tables import Row
from inferlab.studies.dissect.settings import Drawing
from inferlab.studies.dissect.tables import PREVIEW_TOKENS, PREVIEW_VALUES

TOP_TOKENS, REPEATS, MOST_AT_ONCE = 8, 3, 16


def prefill(runner: Runner, prompt: Sequence[int], chunk: int) -> Tensor:
    """The logits after the prompt, [1, vocabulary]."""
    with runner.sequence() as sequence:
        for start in range(0, len(prompt), chunk):
            logits = runner.step(
                [Feed(sequence, prompt[start : start + chunk], start + chunk >= len(prompt))]
            )
    return logits


def first_token(
    logits: Tensor, state: SamplerState, engine: Engine, drawn: int
) -> tuple[list[Row], list[Row]]:
    """A row for each stage, and for each of its likeliest tokens and the drawn one."""
    text = engine.tokenizer.backend.decode
    chances = {
        name: each[0].double().softmax(0).cpu() for name, each in [("raw", logits), *stages(logits, [state])]
    }
    tops = [each.topk(min(TOP_TOKENS, len(each))) for each in chances.values()]
    shown = dict.fromkeys([*(int(token) for top in tops for token in top.indices[top.values > 0]), drawn])
    summary: list[Row] = [
        {
            "stage": name,
            "entropy_bits": float(torch.special.entr(each).sum() / torch.tensor(2.0).double().log()),
        }
        | {
            "tokens_left": int((each > 0).sum()),
            "likeliest": text([int(each.argmax())]),
            "likeliest_pct": 100 * float(each.max()),
        }
        for name, each in chances.items()
    ]
    summary[-1]["drawn"] = text([drawn])
    return summary, [
        {"stage": name, "token_id": token, "text": text([token]), "probability_pct": 100 * float(each[token])}
        for name, each in chances.items()
        for token in shown
    ]


def time_request(
    runner: Runner, prompt: Sequence[int], output_tokens: int, batch: int, chunk: int
) -> list[Row]:
    """The prompt alone, then the whole answer's decode steps with `batch` users at that context."""
    rows = []
    runner.reserve(batch, len(prompt) + output_tokens, max(batch, chunk))
    fill_with_noise(runner.store.memory)  # the other users' prompts: the time does not depend on the values
    for repeat in range(REPEATS):
        runner.device.synchronize()
        start = time.perf_counter()
        tokens = prefill(runner, prompt, chunk).argmax(-1).tolist() * batch
        first, sequences = time.perf_counter(), [runner.open() for _ in range(batch)]
        for sequence in sequences:
            sequence.length = len(prompt)
        for _ in range(output_tokens - 1):
            feeds = [Feed(sequence, [token]) for sequence, token in zip(sequences, tokens, strict=True)]
            tokens = runner.step(feeds).argmax(-1).tolist()
        decode_s = time.perf_counter() - first if output_tokens > 1 else None
        rows.append({"repeat": repeat, "ttft_s": first - start, "decode_s": decode_s})
        for sequence in sequences:
            runner.close(sequence)
    return rows


def _runnable_folder(pinned: PinnedModel, prompt: Sequence[int], device: Device) -> Path:
    if not prompt:
        raise InputError("there is no tokenizer")
    config = read_config(pinned.folder())
    require_supported(config, pinned.model)
    if 1.3 * count_parameters(config) * device.dtype.itemsize > device.free_bytes():
        raise InputError("the weights do not fit this device")
    if (folder := folder_at_hand(pinned.model, "weights", pinned.revision)) is None:
        raise InputError("its weights are not here; `run: true` downloads them")
    return folder


def measure_case(
    pinned: PinnedModel,
    prompt: Sequence[int],
    drawing: Drawing,
    output_tokens: int,
    batch: int,
    chunk: int,
    device: Device,
) -> dict[str, list[Row]]:
    """Where the model cannot run, only `times` has a row, with the reason."""
    samples = 1 if drawing.sampler.is_greedy else drawing.samples
    length = len(prompt) + output_tokens
    settings = EngineSettings(
        max_num_seqs=min(samples, MOST_AT_ONCE), max_num_batched_tokens=chunk, max_model_len=length
    )
    try:
        engine = Engine.load(_runnable_folder(pinned, prompt, device), settings, device)
        requests = [
            engine.prepare(prompt, output_tokens, drawing.sampler, drawing.seed + n) for n in range(samples)
        ]
        cache_values = engine.runner.shape.kv_values(length * max(batch, settings.max_num_seqs))
        if cache_values * device.dtype.itemsize > device.free_bytes():
            raise InputError("the batch's KV cache does not fit this device")
    except InputError as error:
        return {"times": [{"repeat": 0, "reason": str(error).rstrip(".")}]}
    logits = prefill(engine.runner, prompt, chunk)
    list(progress(engine.run(requests), "Answers", samples))
    fresh = engine.prepare(prompt, output_tokens, drawing.sampler, drawing.seed).sampler
    summary, distribution = first_token(logits, fresh, engine, requests[0].output[0].id)
    values = engine.runner.embedding[list(prompt[:PREVIEW_TOKENS]), :PREVIEW_VALUES].float().tolist()
    return {
        "stages": summary,
        "distribution": distribution,
        "embeddings": [
            {"position": position} | {f"value_{n}": value for n, value in enumerate(row)}
            for position, row in enumerate(values)
        ],
        "answers": [
            {"sample": sample, "text": engine.tokenizer.decode(request.token_ids[len(prompt) :])}
            | {"n_tokens": request.generated, "finish_reason": request.finish_reason}
            for sample, request in enumerate(requests)
        ],
        "times": time_request(engine.runner, prompt, output_tokens, batch, chunk),
    }
