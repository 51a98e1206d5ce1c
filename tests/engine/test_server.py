"""The embedded server, through the official client."""

import asyncio

import aiohttp
import openai
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inferlab.engine.batching import Engine
from inferlab.engine.server.routes import MAX_BODY_BYTES
from inferlab.engine.server.serve import listening
from inferlab.engine.server.text_stream import TextStream
from inferlab.engine.settings import EngineSettings
from tiny import greedy, save_tiny_model, tiny_model

CHAT = {
    "model": "tiny",
    "messages": [{"role": "user", "content": "Hello"}],
    "max_tokens": 12,
    "temperature": 0,
}
ENDLESS = CHAT | {"max_tokens": 990, "stream": True, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def engine(tmp_path_factory, cpu):
    return Engine.load(save_tiny_model(tmp_path_factory.mktemp("model")), EngineSettings(max_num_seqs=2), cpu)


@pytest.fixture
def serving(engine):
    def serving(work, max_queue=8):
        async def run():
            async with (
                asyncio.timeout(60),
                listening(engine, "tiny", "127.0.0.1", 0, max_queue) as url,
                openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0) as client,
            ):
                return await work(client)

        return asyncio.run(run())

    return serving


def test_a_speculating_server_streams_the_same_greedy_answer(tmp_path, cpu):
    draft = save_tiny_model(tmp_path / "draft", seed=1)
    engine = Engine.load(save_tiny_model(tmp_path / "target"), EngineSettings(max_num_seqs=2), cpu, 3, draft)

    async def streamed():
        async with (
            listening(engine, "tiny", "127.0.0.1", 0, 8) as url,
            openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0) as client,
        ):
            stream = await client.chat.completions.create(**CHAT, stream=True)
            return "".join([chunk.choices[0].delta.content async for chunk in stream])

    prompt = engine.tokenizer.encode("<user>Hello<assistant>")
    assert asyncio.run(streamed()) == engine.tokenizer.decode(greedy(tiny_model(), prompt, 12))


def test_chat_gives_transformers_tokens_and_logprobs_streamed_or_not(serving, engine):
    async def work(client):
        whole = await client.chat.completions.create(**CHAT, logprobs=True, top_logprobs=3)
        stream = await client.chat.completions.create(
            **CHAT, stream=True, stream_options={"include_usage": True}
        )
        return whole, [chunk async for chunk in stream], await client.models.list()

    whole, chunks, models = serving(work)
    prompt = engine.tokenizer.encode("<user>Hello<assistant>")
    expected = engine.tokenizer.decode(greedy(tiny_model(), prompt, 12))
    assert (
        whole.choices[0].message.content
        == "".join(chunk.choices[0].delta.content for chunk in chunks[:-1])
        == expected
    )
    assert whole.usage == chunks[-1].usage and (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (
        len(prompt),
        12,
    )
    with torch.no_grad():
        truth = tiny_model()(torch.tensor([prompt])).logits[0, -1].log_softmax(0).topk(3).values
    listed = whole.choices[0].logprobs.content[0].top_logprobs
    assert [each.logprob for each in listed] == pytest.approx(truth.tolist(), abs=1e-3)
    assert models.data[0].id == "tiny" and chunks[-2].choices[0].finish_reason == "length"


def test_completions_take_text_or_ids_a_seed_and_every_sampler_field(serving, engine):
    extra = {
        "top_k": 50,
        "min_p": 0.01,
        "repetition_penalty": 1.2,
        "dry_multiplier": 0.8,
        "order": "llama.cpp",
    }
    options = {"model": "tiny", "top_p": 0.95, "presence_penalty": 0.1, "logprobs": 2, "extra_body": extra}

    async def work(client):
        cases = (("Hi", 1), (engine.tokenizer.encode("Hi"), 1), ("Hi", 2))
        return await asyncio.gather(
            *(client.completions.create(prompt=p, seed=s, **options) for p, s in cases)
        )

    first, same, other = (reply.choices[0] for reply in serving(work))
    assert first.text == same.text != other.text and len(first.logprobs.token_logprobs) == 16


def test_a_stop_string_ends_the_answer_before_it(serving):
    async def work(client):
        text = (await client.chat.completions.create(**CHAT | {"max_tokens": 40})).choices[0].message.content
        stop = next(character for character in text[3:] if character.isascii())
        return text[: text.index(stop)], await client.chat.completions.create(
            **CHAT | {"max_tokens": 40}, stop=[stop]
        )

    expected, stopped = serving(work)
    assert (stopped.choices[0].message.content, stopped.choices[0].finish_reason) == (expected, "stop")


@given(
    text=st.text("ab é你😀", min_size=1), stops=st.lists(st.text("ab你", min_size=2, max_size=3), max_size=1)
)
def test_streamed_text_never_splits_a_character_or_leaks_a_stop(engine, text, stops):
    stream, tokens, sent = TextStream(engine.tokenizer, stops), engine.tokenizer.encode(text), ""
    for count, token in enumerate(tokens, 1):
        sent += "" if stream.stopped else stream.push(token, count == len(tokens))
    assert sent == (text.partition(stops[0])[0] if stops else text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top_p": 2}, "top_p"),
        ({"max_tokens": 5000}, "do not fit"),
        ({"n": 2}, "n:"),
        ({"logit_bias": {"1": 5}}, "logit_bias"),
    ],
)
def test_a_bad_request_is_a_400_that_names_the_cause(serving, change, message):
    with pytest.raises(openai.BadRequestError, match=message):
        serving(lambda client: client.chat.completions.create(**CHAT | change))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"[]", 400),
        (b"[" * 9999, 400),
        (b'{"prompt": "\\ud800"}', 400),
        (b" " * (MAX_BODY_BYTES + 1), 413),
    ],
    ids=["cut", "list", "deep", "surrogate", "huge"],
)
def test_bodies_are_bounded_and_checked(serving, body, status):
    async def work(client):
        async with (
            aiohttp.ClientSession() as session,
            session.post(f"{client.base_url}completions", data=memoryview(body)) as reply,
        ):
            return reply.status, "error" in await reply.json()

    assert serving(work) == (status, True)


def test_the_queue_is_bounded_and_requests_whose_client_left_are_dropped(serving, engine):
    async def work(client):
        streams = [await client.chat.completions.create(**ENDLESS) for _ in range(3)]
        requests = [*engine.scheduler.running]
        with pytest.raises(openai.InternalServerError, match="queue is full"):
            await client.chat.completions.create(**CHAT)
        for stream in streams:
            await stream.close()
        while len(engine.scheduler):
            await asyncio.sleep(0.01)
        return {request.finish_reason for request in requests}

    assert serving(work, max_queue=1) == {"abort"}


def test_a_failed_step_fails_its_requests_and_not_the_server(serving, engine, monkeypatch):
    async def work(client):
        with monkeypatch.context() as patch, pytest.raises(openai.InternalServerError):
            patch.setattr(engine.runner, "step", lambda feeds: 1 / 0)
            await client.chat.completions.create(**CHAT)
        return await client.chat.completions.create(**CHAT)

    assert serving(work).usage.completion_tokens == 12


def test_a_huge_prompt_is_refused_before_much_of_it_is_tokenised(serving, engine, monkeypatch):
    lengths, encode = [], engine.tokenizer.encode
    monkeypatch.setattr(
        engine.tokenizer, "encode", lambda text, **how: lengths.append(len(text)) or encode(text, **how)
    )
    messages = [{"role": "user", "content": "word " * 780_000}]
    with pytest.raises(openai.BadRequestError, match="does not fit the context"):
        serving(lambda client: client.chat.completions.create(**CHAT | {"messages": messages}))
    assert sum(lengths) < 50_000
