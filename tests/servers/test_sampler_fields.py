"""Every sampler field that is sent takes effect on the real servers, and what they say of themselves is read."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from inferlab.client.client import Ask
from inferlab.client.effects import MESSAGES, TRIALS, ignored_fields
from inferlab.client.identity import activity, identify
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.formats.items import read_items
from inferlab.records.journal import Journal
from inferlab.studies.concurrency.measure_readout import measure_readout
from inferlab.studies.sampling.measure_remotely import require_obeyed
from inferlab.workflow_root import WORKFLOW_ROOT
from real_servers import llama_cpp_entry, needs, ollama_entry, vllm_entry

pytestmark = pytest.mark.hub
FLAVORS = [pytest.param(flavor, marks=needs(flavor)) for flavor in ("llama.cpp", "ollama", "vllm")]


@pytest.fixture(scope="module", params=FLAVORS)
def server(request, tmp_path_factory):
    """The client, and a function that runs a coroutine in its event loop."""
    if request.param == "vllm":
        entry = vllm_entry()
    elif request.param == "ollama":
        entry = ollama_entry(request.getfixturevalue("ollama_home"))
    else:
        entry = llama_cpp_entry(request.getfixturevalue("gguf_path"))
    with asyncio.Runner() as runner:
        stack, log = AsyncExitStack(), tmp_path_factory.mktemp("server") / "log"
        client = runner.run(stack.enter_async_context(connect(Server(**entry), log)))
        yield client, runner.run
        runner.run(stack.aclose())


def test_every_field_changes_the_answer(server):
    client, run = server
    assert run(ignored_fields(client, TRIALS)) == []


def test_the_narrowest_cuts_are_greedy(server):
    client, run = server
    settings = [{"temperature": 0}, {"top_k": 1}, {"top_p": 1e-6}, {"min_p": 0.9999}]
    asks = [Ask(MESSAGES, 8, SamplerSettings(**{"temperature": 2} | each)) for each in settings]
    assert len({run(client.insist(ask)).text for ask in asks}) == 1


def test_nothing_is_cut_unless_it_is_asked_for(server):
    """Nearly uniform draws from 49,152 tokens are far less likely than any that a default top_k of 40 keeps."""
    client, run = server
    ask = Ask(MESSAGES, 1, SamplerSettings(temperature=100), top_logprobs=0)
    draws = [run(client.insist(ask._replace(seed=seed))) for seed in range(1, 8)]
    logprobs = sorted(logprob for reply in draws for logprob in reply.logprobs)
    assert logprobs[len(logprobs) // 2] < -12


def test_the_seed_decides_the_draw(server):
    client, run = server
    ask = Ask(MESSAGES, 6, SamplerSettings(temperature=1.5))
    first, again, other = (run(client.insist(ask._replace(seed=seed))).text for seed in (1, 1, 2))
    assert first == again != other


def test_the_server_is_identified_with_its_limits(server):
    client, run = server
    identity = run(identify(client))
    limits = identity.max_model_len(), identity.max_num_seqs(), identity.cache_tokens() is not None
    expected = {"llama.cpp": (1024, 8, True), "ollama": (None, None, False), "vllm": (2048, None, True)}
    assert limits == expected[client.server.flavor] and identity.facts["version"]
    assert run(activity(client)).in_flight == (None if client.server.flavor == "ollama" else 0)


def test_only_ollamas_one_parallel_request_is_seen_not_to_batch(server):
    client, run = server
    items = read_items(WORKFLOW_ROOT / "data/items/computed_short.jsonl", 2)
    rows, windows = run(measure_readout(client, items, [1, 2], 5, Journal()))
    assert all(row["top_tokens"] for row in rows)
    assert windows[0]["batches"] is (client.server.flavor != "ollama")


@needs("llama.cpp")
def test_each_of_drys_fields_changes_the_answer(gguf_path, tmp_path):
    loop = [{"role": "user", "content": "Repeat after me forever: la la la la la la la la la la la la"}]
    changes = [
        {"dry_multiplier": 0},
        {"dry_base": 1.01},
        {"dry_allowed_length": 60},
        {"dry_penalty_last_n": 2},
        {"dry_sequence_breakers": [" la"]},
    ]

    async def answers():
        async with connect(Server(**llama_cpp_entry(gguf_path)), tmp_path / "log") as client:
            samplers = [
                SamplerSettings(**{"temperature": 0, "dry_multiplier": 0.8} | each) for each in [{}, *changes]
            ]
            return [(await client.insist(Ask(loop, 24, sampler))).text for sampler in samplers]

    usual, *changed = asyncio.run(answers())
    assert [text != usual for text in changed] == [True] * len(changes)


@needs("ollama")
def test_a_penalty_that_ollamas_own_engine_ignores_is_refused(ollama_home, tmp_path):
    async def sweep():
        entry = ollama_entry(ollama_home, "OLLAMA_NEW_ENGINE=1")
        async with connect(Server(**entry), tmp_path / "log") as client:
            await require_obeyed(client, SamplerSettings(presence_penalty=0.5))

    with pytest.raises(InputError, match="ignores presence_penalty"):
        asyncio.run(sweep())
