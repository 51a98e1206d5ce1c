"""Tools through a chat template, and the calls that a model writes."""

import asyncio
import json

import pytest

from inferlab.engine.batching import Engine
from inferlab.engine.server.protocol import ChatBody
from inferlab.engine.server.routes import Piece, _with_calls
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.formats.chats import Chat, Turn
from inferlab.formats.prompts import Prompt
from inferlab.formats.tool_calls import ToolCall
from inferlab.records.journal import Journal
from inferlab.studies.sampling.expectations import Expected
from inferlab.studies.sampling.lengths import Length
from inferlab.studies.sampling.measure import generate_embedded
from inferlab.studies.sampling.plan import Cell
from inferlab.studies.sampling.sweep import Order
from tiny import save_tiny_model

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
CALL = ToolCall("look", '{"at": "Kiel"}')
MESSAGES = [
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL._replace(id="c1").in_openai_format()]},
    {"role": "tool", "content": "12:00", "tool_call_id": "c1"},
]
KNOWS_TOOLS = (
    "{% for tool in tools %}[{{ tool.function.name }}]{% endfor %}{% for m in messages %}<{{ m.role }}>{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function.name }}({{ call.function.arguments.at }}){% endfor %}{% endfor %}"
)
WRITTEN = json.dumps({"name": "look", "arguments": {"at": "Kiel"}})


def test_a_template_gets_the_tools_or_else_they_are_told_as_text(tmp_path):
    tokenizer = Tokenizer(save_tiny_model(tmp_path))
    body = ChatBody(messages=MESSAGES, tools=TOOLS)
    as_text = tokenizer.decode(body.prompt_ids(tokenizer))
    assert all(
        each in as_text for each in (json.dumps(TOOLS[0]["function"]), WRITTEN, "<tool_response>\n12:00")
    )
    tokenizer.backend.chat_template = KNOWS_TOOLS
    assert tokenizer.decode(body.prompt_ids(tokenizer)) == "[look]<user>When?<assistant>look(Kiel)<tool>12:00"


def test_the_sweep_gives_the_tools_room_and_the_answer_what_is_left(tmp_path, cpu):
    settings = EngineSettings(max_model_len=400)
    engine = Engine.load(save_tiny_model(tmp_path), settings, cpu)
    prompt = Prompt("p", Chat((Turn("user", "When?"),), (), json.dumps({"tools": TOOLS})), "", "", "row 1")
    unstated, stated = (
        Order("a", SamplerSettings(), Cell(prompt, each, 0, Length(900, each), Expected()))
        for each in (False, True)
    )
    generate_embedded(engine, settings, [unstated], journal := Journal())
    asked = engine.tokenizer.encode_chat(prompt.messages(), TOOLS)
    assert journal[unstated.key()][0]["limit_tokens"] == 400 - len(asked) < 300
    with pytest.raises(InputError, match=r"row 1: .* does not fit"):
        generate_embedded(engine, settings, [stated], journal)


@pytest.mark.parametrize(
    ("written", "said", "calls"),
    [
        (
            f"I look.\n<tool_call>\n{WRITTEN}\n</tool_call><tool_call>{WRITTEN}</tool_call>",
            "I look.",
            [CALL] * 2,
        ),
        (f"[TOOL_CALLS] [{WRITTEN}]", "", [CALL]),
        (WRITTEN.replace("arguments", "parameters"), "", [CALL]),
        ('<tool_call>{"name": "look", "arg', "", [ToolCall("look", '{"name": "look", "arg')]),
        ('{"name": "Ada"}', '{"name": "Ada"}', []),
        ("If a <tool is [TOO sharp ", "If a <tool is [TOO sharp ", []),
    ],
)
def test_the_server_streams_text_and_sends_calls_whole(written, said, calls):
    async def characters():
        for place, character in enumerate(written, 1):
            yield Piece(character, None, "stop" if place == len(written) else None)

    async def streamed():
        return [piece async for piece in _with_calls(characters())]

    pieces = asyncio.run(streamed())
    assert ("".join(piece.text for piece in pieces), list(pieces[-1].calls)) == (said, calls)
    assert pieces[-1].reason == ("tool_calls" if calls else "stop")
