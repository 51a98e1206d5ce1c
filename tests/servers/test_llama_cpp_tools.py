"""A logged chat with tools, replayed on a real llama.cpp. SmolLM2's own template knows no tools, so it gets another."""

import asyncio
import json
from pathlib import Path

import pytest

from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.prompts import read_prompts
from inferlab.records.journal import Journal
from inferlab.studies.sampling.analyze import score_checks
from inferlab.studies.sampling.measure_remotely import generate_remotely
from inferlab.studies.sampling.plan import cells_of
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Order
from looping_model import TOOLS
from real_servers import llama_cpp_entry, needs

pytestmark = [pytest.mark.llama_cpp, pytest.mark.hub, needs("llama.cpp")]


def looked_up(port):
    """As Anthropic's API has it."""
    call = {"type": "tool_use", "id": port, "name": "timetable", "input": {"port": port}}
    return [
        {"role": "user", "content": f"Look up {port}."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": port, "content": "12:00"}]},
        {"role": "assistant", "content": "At noon."},
    ]


def test_a_streamed_call_comes_back_whole_and_one_that_is_cut_is_not_valid(tmp_path, gguf_path):
    messages = [*looked_up("Kiel"), *looked_up("Riga"), *looked_up("Oslo")[:2]]
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": messages, "tools": TOOLS}))
    prompts, journal, entry = read_prompts(tmp_path / "log.jsonl"), Journal(), llama_cpp_entry(gguf_path)
    entry["launch"] += ["--chat-template-file", str(Path(__file__).with_name("tools.jinja"))]
    orders = [
        Order(
            str(tokens), SamplerSettings(temperature=0), *cells_of(prompts, Generating(max_new_tokens=tokens))
        )
        for tokens in (40, 20)
    ]

    async def replay():
        async with connect(Server(**entry), tmp_path / "server.log") as client:
            await generate_remotely(client, orders, 1, lambda text: [], journal)

    asyncio.run(replay())
    whole, cut = (journal[order.key()][0] | order.cell.columns() for order in orders)
    assert json.loads(whole["tool_calls"]) == [{"name": "timetable", "arguments": '{"port": "Oslo"}'}]
    assert [score_checks(row)["tool_calls_valid"] for row in (whole, cut)] == [True, False]
    assert cut["finish_reason"] == "length"
