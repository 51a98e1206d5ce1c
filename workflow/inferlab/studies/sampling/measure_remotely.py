"""Answers from a server."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from inferlab.architecture.hub import PinnedModel
from inferlab.client.client import Ask, Client
from inferlab.client.dialects import switched_on
from inferlab.client.effects import ignored_fields
from inferlab.client.job_server import job_client
from inferlab.client.reply import Reply
from inferlab.engine.settings import SamplerSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.formats.tool_calls import calls_to_json
from inferlab.records.job import Job
from inferlab.records.journal import Journal, progress_bar
from inferlab.studies.sampling.lengths import SHORTEST
from inferlab.studies.sampling.sweep import Order, Rounds

NO_ROOM = re.compile(r"http_400.*(context|max_(completion_)?tokens|maximum.*length)", re.IGNORECASE)


async def require_obeyed(client: Client, sampler: SamplerSettings) -> None:
    """Ollama has two engines, and what it ignores depends on the model and the version."""
    if ignored := await ignored_fields(
        client, [name for name in switched_on(sampler) if name != "temperature"]
    ):
        raise InputError(
            f"This Ollama ignores {', '.join(ignored)} for {client.server.model}: an extreme value left its "
            "answer as it was. Remove that setting from sampling.settings."
        )


async def _reply_to(client: Client, order: Order) -> tuple[Reply, int]:
    """With the most tokens that it could have. A length that nobody stated is halved while the context has no room."""
    prompt, length = order.cell.prompt, order.cell.length
    logprobs = 0 if client.dialect.raw_logprobs else None
    ask = Ask(
        prompt.messages(),
        length.tokens,
        order.sampler,
        order.cell.seed,
        top_logprobs=logprobs,
        options=prompt.chat.options(),
    )
    while True:
        try:
            return await client.insist(ask), ask.max_tokens
        except InputError as error:
            if length.is_stated or ask.max_tokens <= SHORTEST or not NO_ROOM.search(str(error)):
                raise InputError(f"{error} It was asked the prompt of {prompt.where}.") from error
            ask = ask._replace(max_tokens=max(SHORTEST, ask.max_tokens // 2))


async def generate_remotely(
    client: Client,
    orders: Sequence[Order],
    concurrency: int,
    encode: Callable[[str], list[int]],
    journal: Journal,
) -> None:
    """Record each order that the journal lacks. Servers return text, so `encode` makes tokens of it again."""
    due = [order for order in orders if order.key() not in journal]

    async def work_through(shared: Iterator[Order]) -> None:
        for order in shared:
            reply, limit = await _reply_to(client, order)
            # A model can loop while it reasons, and in a call.
            ids = encode(
                "".join([reply.reasoning, reply.text, *(call.name + call.arguments for call in reply.calls)])
            )
            answer = {
                "finish_reason": reply.finish_reason,
                "n_tokens": len(ids) if reply.output_tokens is None else reply.output_tokens,
                "limit_tokens": limit,
                "token_ids": ids,
                "text": reply.text,
                "reasoning": reply.reasoning or None,
                "tool_calls": calls_to_json(reply.calls),
                "logprob_nats": fmean(reply.logprobs)
                if reply.logprobs and client.dialect.raw_logprobs
                else None,
            }
            # A server may say that the model called a tool, although the limit cut the call off.
            if reply.calls and answer["n_tokens"] == limit and reply.calls[-1].parsed_arguments() is None:
                answer["finish_reason"] = "length"
            journal.record(order.key(), [answer])
            bar.update()

    with progress_bar("Sampling", len(due)) as bar:
        shared = iter(due)
        workers = [asyncio.create_task(work_through(shared)) for _ in range(concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()


async def answer_remotely(job: Job, rounds: Rounds) -> None:
    encode = partial(Tokenizer(PinnedModel.of(job.read("model")).folder()).encode, special=False)
    async with job_client(job) as client:
        if client.server.flavor == "ollama":
            for sampler in {order.sampler for order in rounds.next_round()}:
                await require_obeyed(client, sampler)
        journal = job.journal()
        while orders := rounds.next_round():
            await generate_remotely(client, orders, job.spec["concurrency"], encode, journal)
            rounds.take(orders, journal)
