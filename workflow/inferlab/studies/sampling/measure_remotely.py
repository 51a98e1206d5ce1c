"""Answers from a server."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from inferlab.architecture.hub import PinnedModel
from inferlab.client.client import Ask, Client
from inferlab.client.dialects import switched_on
from inferlab.client.effects import ignored_fields
from inferlab.client.job_server import job_client
from inferlab.engine.settings import SamplerSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.errors import InputError
from inferlab.records.job import Job
from inferlab.records.journal import Journal, progress_bar
from inferlab.studies.sampling.sweep import Order, Sweep


async def require_obeyed(client: Client, sampler: SamplerSettings) -> None:
    """Ollama has two engines, and what it ignores depends on the model and the version."""
    if ignored := await ignored_fields(
        client, [name for name in switched_on(sampler) if name != "temperature"]
    ):
        raise InputError(
            f"This Ollama ignores {', '.join(ignored)} for {client.server.model}: an extreme value left its "
            "answer as it was. Remove that setting from sampling.settings."
        )


async def generate_remotely(
    client: Client,
    orders: Sequence[Order],
    max_new_tokens: int,
    concurrency: int,
    encode: Callable[[str], list[int]],
    journal: Journal,
) -> None:
    """Record each order that the journal lacks. Servers return text, so `encode` makes tokens of it again."""
    due = [order for order in orders if order.key() not in journal]
    logprobs = 0 if client.dialect.raw_logprobs else None

    async def work_through(shared: Iterator[Order]) -> None:
        for order in shared:
            prompt = order.cell.prompt
            ask = Ask(
                prompt.messages(), max_new_tokens, order.sampler, order.cell.seed, top_logprobs=logprobs
            )
            try:
                reply = await client.insist(ask)
            except InputError as error:  # such as a prompt beyond the server's context
                raise InputError(f"{error} It was asked the prompt of {prompt.where}.") from error
            ids = encode(reply.reasoning + reply.text)  # a model can loop while it reasons
            answer = {
                "finish_reason": reply.finish_reason,
                "n_tokens": len(ids) if reply.output_tokens is None else reply.output_tokens,
                "token_ids": ids,
                "text": reply.text,
                "reasoning": reply.reasoning or None,
                "logprob_nats": fmean(reply.logprobs) if reply.logprobs and logprobs is not None else None,
            }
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


async def answer_remotely(
    job: Job, sweep: Sweep, next_round: Callable[[], list[Order]], max_new_tokens: int
) -> None:
    encode = partial(Tokenizer(PinnedModel.of(job.read("model")).folder()).encode, special=False)
    async with job_client(job) as client:
        if client.server.flavor == "ollama":
            for sampler in {order.sampler for order in sweep.first_round()}:
                await require_obeyed(client, sampler)
        journal = job.journal()
        while orders := next_round():
            await generate_remotely(client, orders, max_new_tokens, job.spec["concurrency"], encode, journal)
            sweep.take(orders, journal)
