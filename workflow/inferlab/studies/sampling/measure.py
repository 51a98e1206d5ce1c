"""Answers from the embedded engine, each round in one continuous batch."""

from collections.abc import Sequence
from statistics import fmean

from inferlab.architecture.hub import PinnedModel
from inferlab.engine.batching import Engine, context_limit
from inferlab.engine.settings import EngineSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.formats.tool_calls import calls_to_json, offered_tools
from inferlab.formats.written_calls import split_calls
from inferlab.hardware.job_device import open_job_device
from inferlab.records.job import Job
from inferlab.records.journal import Journal, progress
from inferlab.studies.sampling.lengths import SHORTEST
from inferlab.studies.sampling.plan import Cell
from inferlab.studies.sampling.sweep import Order, Rounds


def encoded(cell: Cell, tokenizer: Tokenizer, engine: EngineSettings) -> tuple[list[int], int]:
    """The prompt's tokens, and the most that its answer may have."""
    tokenizer.max_context = context = context_limit(engine, tokenizer)
    prompt, length = cell.prompt, cell.length
    least = length.tokens if length.is_stated else SHORTEST
    tokens = tokenizer.encode_prompt(
        prompt.messages(), least, prompt.where, offered_tools(prompt.chat.options())
    )
    return tokens, min(length.tokens, context - len(tokens))


def generate_embedded(
    engine: Engine, settings: EngineSettings, orders: Sequence[Order], journal: Journal
) -> None:
    """Record each order that the journal lacks."""
    due = {
        engine.prepare(
            *encoded(order.cell, engine.tokenizer, settings), order.sampler, order.cell.seed
        ): order
        for order in orders
        if order.key() not in journal
    }
    for completion in progress(engine.run(due), "Sampling", len(due)):
        order, ids = due[completion], [token.id for token in completion.output]
        text = engine.tokenizer.decode(ids)
        text, calls = split_calls(text) if order.cell.expected.schemas else (text, ())
        answer = {
            "finish_reason": "tool_calls"
            if calls and completion.finish_reason == "stop"
            else completion.finish_reason,
            "n_tokens": len(ids),
            "limit_tokens": completion.max_new_tokens,
            "token_ids": ids,
            "text": text,
            "tool_calls": calls_to_json(calls),
            "logprob_nats": fmean(token.logprob for token in completion.output),
        }
        journal.record(order.key(), [answer])


def answer_embedded(job: Job, rounds: Rounds) -> None:
    settings, folder = job.setting("engine", EngineSettings), PinnedModel.of(job.read("model")).folder()
    engine = Engine.load(folder, settings, open_job_device(job, is_timed=False))
    journal = job.journal()
    while orders := rounds.next_round():
        generate_embedded(engine, settings, orders, journal)
        rounds.take(orders, journal)
