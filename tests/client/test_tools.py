"""Tools on the way out, and their calls on the way back."""

import json

import pytest
from aiohttp import web

from inferlab.client.client import Ask, Client
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.formats.chats import Chat, Turn
from inferlab.formats.prompts import Prompt
from inferlab.formats.tool_calls import ToolCall
from inferlab.records.journal import Journal
from inferlab.studies.sampling.expectations import Expected
from inferlab.studies.sampling.lengths import Length
from inferlab.studies.sampling.measure_remotely import generate_remotely
from inferlab.studies.sampling.plan import Cell
from inferlab.studies.sampling.sweep import Order
from looping_model import LoopingServer
from scripted_server import Script, against, delta

KEY = "sk-0123456789abcdefghij"
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("a", "b")]
CALL = ToolCall("b", '{"x": 1}', "c1")
TURNS = (Turn("user", "Hi"), Turn("assistant", "", (CALL,)), Turn("tool", "2", call_id="c1"))
PROMPT = Prompt("p", Chat(TURNS), "", "", "row 1")


class Streaming(Script):
    def __init__(self, *deltas):
        super().__init__()
        self.deltas = deltas

    async def _answer(self, request):
        return web.Response(
            body=b"".join([*self.deltas, delta("tool_calls")]), content_type="text/event-stream"
        )


def piece(index=None, call_id=None, **function):
    return delta(tool_calls=[{"index": index, "id": call_id, "function": function}])


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece(0, "c0", name="a"),
            piece(1, "c1", name="b", arguments='{"x"'),
            piece(0, arguments="{}"),
            piece(1, arguments=": 1}"),
        ],
        [
            piece(None, "c0", name="a", arguments="{}"),
            piece(None, "c1", name="b"),
            piece(arguments='{"x": 1}'),
        ],
        [piece(None, "c0", name="a", arguments={}), piece(None, "c1", name="b", arguments={"x": 1})],
    ],
    ids=["interleaved", "with no index", "as objects"],
)
def test_streamed_calls_and_reasoning_come_back_whole(pieces):
    script = Streaming(delta(reasoning="Let me "), delta(reasoning_content="look."), *pieces)
    reply = against(script, lambda client: client.insist(Ask(PROMPT.messages(), 9)))
    assert (reply.reasoning, reply.calls) == ("Let me look.", (ToolCall("a", "{}", "c0"), CALL))


def test_a_key_in_a_call_is_scrubbed(monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    script = Streaming(piece(0, name="a", arguments=KEY[:9]), piece(0, arguments=KEY[9:]))
    reply = against(script, lambda client: client.insist(Ask(PROMPT.messages(), 9)), api_key_env="KEY")
    assert reply.calls and KEY not in repr(reply)


def test_each_server_gets_the_tools_in_its_own_words():
    choice = {"type": "function", "function": {"name": "b"}}
    options = {"tools": TOOLS, "tool_choice": choice, "response_format": {"type": "json_object"}}
    ask = Ask(PROMPT.messages(), 9, top_logprobs=0, options=options)
    vllm, llama, ollama, own = (
        Client(Server(url="http://127.0.0.1:1/v1", model="m", flavor=flavor)).body(ask)
        for flavor in ("vllm", "llama.cpp", "ollama", "inferlab")
    )
    assert vllm == vllm | options and vllm["messages"] == PROMPT.messages()
    assert (llama["tools"], llama["tool_choice"], "logprobs" in llama) == (TOOLS[1:], "required", False)
    assert (ollama["tools"], ollama["format"], ollama["messages"][2]["tool_name"]) == (TOOLS[1:], "json", "b")
    assert ollama["messages"][1]["tool_calls"][0]["function"]["arguments"] == json.loads(CALL.arguments)
    assert own.keys() & options.keys() == {"tools"}


def test_only_a_length_that_nobody_stated_gives_way_to_the_context():
    def limit(is_stated):
        order = Order("a", SamplerSettings(), Cell(PROMPT, 0, 0, Length(1000, is_stated), Expected()))
        journal = Journal()
        against(LoopingServer({}, 300), lambda client: generate_remotely(client, [order], 1, list, journal))
        return journal[order.key()][0]["limit_tokens"]

    assert limit(is_stated=False) == 250
    with pytest.raises(InputError, match=r"maximum context length.*row 1"):
        limit(is_stated=True)
