"""vLLM takes the flags that the report prints, and its counters read as acceptance."""

import asyncio

import pytest

from inferlab.client.acceptance import acceptance_counts
from inferlab.client.client import Ask
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.simulator.speculation_flags import vllm_flags
from real_servers import needs, vllm_entry

pytestmark = [pytest.mark.hub, needs("vllm")]


def test_the_counters_of_ngram_lookup(tmp_path):
    entry = vllm_entry()
    entry["launch"] += vllm_flags("ngram", 2, None)
    ask = Ask(
        [{"role": "user", "content": "Repeat: " + "one two three " * 20}],
        100,
        SamplerSettings(temperature=0),
        0,
    )

    async def read():
        async with connect(Server(**entry), tmp_path / "vllm.log") as client:
            await asyncio.gather(*(client.insist(ask) for _ in range(8)))
            return acceptance_counts(await client.page("/metrics"), client.server.url)

    counts = asyncio.run(read())
    assert counts["k"] == 2 and counts["judged"][0] >= counts["accepted"][0] >= counts["accepted"][1] > 0
