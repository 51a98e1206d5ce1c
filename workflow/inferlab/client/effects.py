"""Whether a running server obeys a sampler field: it answers once without it, and once with it at an extreme."""

from collections.abc import Iterable

from inferlab.client.ask import Ask
from inferlab.client.client import Client
from inferlab.engine.settings import SamplerSettings

MESSAGES = [{"role": "user", "content": "Write a long story about a cat, a dog and the sea."}]
TOKENS = 24
_HOT, _GREEDY = 5.0, 0.0
# The temperature at which a field is tried, and its values. One of them must change the answer.
TRIALS: dict[str, tuple[float, tuple[float, ...]]] = {
    "temperature": (_GREEDY, (5.0,)),
    "top_k": (_HOT, (1,)),
    "top_p": (_HOT, (1e-6,)),
    "min_p": (_HOT, (0.999,)),
    "repetition_penalty": (_GREEDY, (10.0,)),
    "presence_penalty": (_GREEDY, (2.0, -2.0)),
    "frequency_penalty": (_GREEDY, (2.0, -2.0)),
}


async def answer(client: Client, **settings: float) -> str:
    reply = await client.insist(Ask(MESSAGES, TOKENS, SamplerSettings.model_validate(settings), seed=1))
    return reply.reasoning + reply.text


async def ignored_fields(client: Client, names: Iterable[str]) -> list[str]:
    """A server whose answers vary by themselves may ignore more. It never obeys one that is named here."""
    ignored, without = [], dict[float, str]()
    for name in names:
        temperature, values = TRIALS[name]
        if not without:
            await client.insist(Ask(MESSAGES, 1))  # fills the prefix cache, which can change the arithmetic
        if temperature not in without:
            without[temperature] = await answer(client, temperature=temperature)
        for value in values:
            if await answer(client, **{"temperature": temperature, name: value}) != without[temperature]:
                break
        else:
            ignored.append(name)
    return ignored
