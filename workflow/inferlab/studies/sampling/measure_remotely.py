"""One setting's answers from a server."""

import asyncio
from collections.abc import Callable, Iterator
from statistics import fmean

from inferlab.client.client import Ask, Client
from inferlab.client.dialects import switched_on
from inferlab.client.effects import ignored_fields
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.records.journal import Journal, progress_bar
from inferlab.studies.sampling.plan import Cell


async def _require_obeyed(client: Client, sampler: SamplerSettings) -> None:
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
    cells: list[Cell],
    sampler: SamplerSettings,
    max_new_tokens: int,
    concurrency: int,
    encode: Callable[[str], list[int]],
    journal: Journal,
) -> None:
    """Record each cell that the journal lacks. Servers return text, so `encode` makes tokens of it again."""
    due = [cell for cell in cells if cell.key() not in journal]
    if due and client.server.flavor == "ollama":
        await _require_obeyed(client, sampler)
    logprobs = 0 if client.dialect.raw_logprobs else None

    async def work_through(shared: Iterator[Cell]) -> None:
        for cell in shared:
            messages = [{"role": "user", "content": cell.prompt.text}]
            reply = await client.insist(
                Ask(messages, max_new_tokens, sampler, cell.seed, top_logprobs=logprobs)
            )
            ids = encode(reply.reasoning + reply.text)  # a model can loop while it reasons
            answer = {
                "finish_reason": reply.finish_reason,
                "n_tokens": len(ids) if reply.output_tokens is None else reply.output_tokens,
                "token_ids": ids,
                "text": reply.text,
                "reasoning": reply.reasoning or None,
                "logprob_nats": fmean(reply.logprobs) if reply.logprobs and logprobs is not None else None,
            }
            journal.record(cell.key(), [answer])
            bar.update()

    with progress_bar("Sampling", len(due)) as bar:
        shared = iter(due)
        workers = [asyncio.create_task(work_through(shared)) for _ in range(concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
