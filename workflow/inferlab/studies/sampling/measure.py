"""One setting's answers from the embedded engine, in one continuous batch."""

from statistics import fmean

from inferlab.engine.batching import Engine, context_limit
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.formats.prompts import Prompt
from inferlab.records.journal import Journal, progress
from inferlab.studies.sampling.plan import Cell


def encode_prompts(
    prompts: list[Prompt], path: str, tokenizer: Tokenizer, engine: EngineSettings, max_new_tokens: int
) -> dict[Prompt, list[int]]:
    tokenizer.max_context = context_limit(engine, tokenizer)
    return {
        each: tokenizer.encode_prompt(each.text, max_new_tokens, f"{path}, prompt {each.id!r}")
        for each in prompts
    }


def generate_embedded(
    engine: Engine,
    cells: list[Cell],
    tokens: dict[Prompt, list[int]],
    sampler: SamplerSettings,
    max_new_tokens: int,
    journal: Journal,
) -> None:
    """Record each cell that the journal lacks."""
    due = {
        engine.prepare(tokens[cell.prompt], max_new_tokens, sampler, cell.seed): cell
        for cell in cells
        if cell.key() not in journal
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
