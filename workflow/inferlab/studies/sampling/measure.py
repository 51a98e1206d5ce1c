"""Answers from the embedded engine, each round in one continuous batch."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from inferlab.architecture.hub import PinnedModel
from inferlab.engine.batching import Engine, context_limit
from inferlab.engine.settings import EngineSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.formats.prompts import Prompt
from inferlab.hardware.job_device import open_job_device
from inferlab.records.job import Job
from inferlab.records.journal import Journal, progress
from inferlab.studies.sampling.plan import Cell
from inferlab.studies.sampling.sweep import Order, Sweep


def encode_prompts(
    cells: Iterable[Cell], tokenizer: Tokenizer, engine: EngineSettings, max_new_tokens: int
) -> dict[Prompt, list[int]]:
    tokenizer.max_context = context_limit(engine, tokenizer)
    prompts = [cell.prompt for cell in cells if cell.sample == 0]
    return {each: tokenizer.encode_prompt(each.messages(), max_new_tokens, each.where) for each in prompts}


def generate_embedded(
    engine: Engine,
    orders: Sequence[Order],
    tokens: dict[Prompt, list[int]],
    max_new_tokens: int,
    journal: Journal,
) -> None:
    """Record each order that the journal lacks."""
    due = {
        engine.prepare(tokens[order.cell.prompt], max_new_tokens, order.sampler, order.cell.seed): order
        for order in orders
        if order.key() not in journal
    }
    for completion in progress(engine.run(due), "Sampling", len(due)):
        ids = [token.id for token in completion.output]
        answer = {
            "finish_reason": completion.finish_reason,
            "n_tokens": len(ids),
            "token_ids": ids,
            "text": engine.tokenizer.decode(ids),
            "logprob_nats": fmean(token.logprob for token in completion.output),
        }
        journal.record(due[completion].key(), [answer])


def answer_embedded(
    job: Job, sweep: Sweep, next_round: Callable[[], list[Order]], max_new_tokens: int
) -> None:
    settings, folder = job.setting("engine", EngineSettings), PinnedModel.of(job.read("model")).folder()
    engine = Engine.load(folder, settings, open_job_device(job, is_timed=False))
    tokens, journal = encode_prompts(sweep.cells, engine.tokenizer, settings, max_new_tokens), job.journal()
    while orders := next_round():
        generate_embedded(engine, orders, tokens, max_new_tokens, journal)
        sweep.take(orders, journal)
