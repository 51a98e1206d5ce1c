"""Every item, answered in one greedy token, at each level of concurrency."""

import hashlib
import json
from string import ascii_uppercase

from inferlab.client.client import Ask, Client
from inferlab.client.load import Load
from inferlab.formats.items import Item
from inferlab.records.journal import Journal
from inferlab.records.tables import Row
from inferlab.studies.concurrency.metering import Metering, outcome
from inferlab.studies.concurrency.settings import CONTROL, level_name

INSTRUCTION = "Reply with one letter."
OVERLAP_TOKENS, OVERLAP_TRIES, SHORTEST_STREAM_S = 12, 3, 0.005


def messages_of(item: Item) -> list[dict[str, str]]:
    options = "\n".join(
        f"{letter}. {option}" for letter, option in zip(ascii_uppercase, item.options, strict=False)
    )
    return [{"role": "user", "content": f"{item.text}\n{options}\n{INSTRUCTION}"}]


async def _batches(client: Client) -> bool | None:
    """Whether two streams get their tokens side by side. A readout's one token cannot show that."""
    ask = Ask([{"role": "user", "content": "Count from 1 to 100."}], OVERLAP_TOKENS, fixed_length=True)
    batches = None
    for _ in range(OVERLAP_TRIES):
        pair = await Load(client, lambda _: ask, 2, None).at_concurrency(2)
        spans = sorted(
            (each.reply.first_at, each.reply.last_at)
            for each in pair
            if each.reply.first_at and each.ttft_s() and len(each.reply.gaps_s) >= 2
        )
        if len(spans) == 2 and spans[0][1] - spans[0][0] > SHORTEST_STREAM_S:
            if spans[1][0] < spans[0][0] + 0.75 * (spans[0][1] - spans[0][0]):
                return True
            batches = False
    return batches


async def measure_readout(
    client: Client, items: list[Item], levels: list[int], top_logprobs: int, journal: Journal
) -> tuple[list[Row], list[Row]]:
    """A row for each request, and one for each level."""
    asks = [Ask(messages_of(item), 1, stream=False, top_logprobs=top_logprobs) for item in items]
    # A warm-up that also shows a wrong key or missing logprobs at once. Being no item, it caches none.
    await client.insist(asks[0]._replace(messages=messages_of(Item("", "Pick any.", ["this", "that"], 0))))
    metering = Metering(client)
    requests, windows = [], []
    for name, level in [*((level_name(level), level) for level in levels), (CONTROL, 1)]:
        if name not in journal:
            load = Load(client, asks.__getitem__, len(asks), f"Multiple-choice test, {name}")
            window, timed = await metering.run(name, load.at_concurrency(level))
            rows = [
                {"load": name, "concurrency": level, "item_id": item.id, "label": item.label}
                | outcome(position, each)
                | {
                    "prompt_sha256": hashlib.sha256(json.dumps(ask.messages).encode()).hexdigest(),
                    "n_options": len(item.options),
                    "top_tokens": [
                        token.encode(errors="replace").decode() for token, _ in each.reply.first_alternatives
                    ],
                    "top_logprobs": [logprob for _, logprob in each.reply.first_alternatives],
                }
                for position, (item, ask, each) in enumerate(zip(items, asks, timed, strict=True))
            ]
            journal.record(name, [window, *rows])
        window, *rows = journal[name]
        windows.append(window)
        requests += rows
    if "batching" not in journal:
        journal.record("batching", [{"batches": await _batches(client) if max(levels) > 1 else None}])
    return requests, [window | journal["batching"][0] for window in windows]
