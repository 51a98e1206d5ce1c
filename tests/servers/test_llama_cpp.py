"""The load studies and the sampling sweep against a real llama.cpp server."""

import asyncio

import pandas as pd
import pytest
import torch
from openai import AsyncOpenAI
from transformers import AutoModelForCausalLM

from inferlab.architecture.hub import model_folder
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.engine.tokenizer import Tokenizer
from inferlab.formats.items import read_items
from inferlab.studies.concurrency.measure_readout import messages_of
from inferlab.studies.dissect.settings import Prompt
from inferlab.studies.dissect.tokens import messages_of as messages_of_case
from inferlab.studies.dissect.tokens import split_tokens
from inferlab.workflow_root import WORKFLOW_ROOT
from real_servers import llama_cpp_entry, needs
from tiny import SMOLLM
from tiny_study import REPORT, Study

pytestmark = [pytest.mark.llama_cpp, pytest.mark.hub, needs("llama.cpp")]


@pytest.fixture(scope="module")
def table(tmp_path_factory, gguf_path):
    study = Study.create(tmp_path_factory.mktemp("llama") / "study")
    (study.folder / "prompts.csv").write_text(
        "id,text\nen,Repeat after me forever: la la la la la la la la la la la la\n"
        "de,Erzähle von deinem Tag.\nja,長い物語を書いてください。\n"
    )
    settings = {
        "dry": {"temperature": 0, "dry_multiplier": 0.8},
        "dry-off": {"temperature": 0, "dry_base": 3},
    }
    study.configure(
        studies=["sampling", "concurrency"],
        servers={"llama": llama_cpp_entry(gguf_path) | {"tokenizer": SMOLLM}},
        sampling={"server": "llama", "max_new_tokens": 128, "settings": settings},
        concurrency={"server": "llama", "max_items": 8, "generation": {"rates_per_s": [4]}},
    )
    study.run(REPORT)
    return lambda name: pd.read_parquet(study.folder / f"results/{name}.parquet")


def test_dry_takes_effect(table):
    generations = table("sampling/generations").pivot(index="prompt_id", columns="setting")
    assert generations["text"]["greedy"].equals(generations["text"]["dry-off"])
    assert generations["loop_score"]["greedy"].max() >= 0.5 > 0.1 > generations["loop_score"]["dry"].max()
    assert generations["logprob_nats"]["dry"].mean() < generations["logprob_nats"]["greedy"].mean() < 0


def test_the_readout_has_transformers_logprobs_and_no_cache_hits(table):
    levels, first = table("concurrency/levels"), table("concurrency/readout").iloc[0]
    assert levels[["concurrency", "requests", "failed", "cache_hits"]].to_numpy().tolist() == [
        [1, 8, 0, 0],
        [3, 8, 0, 0],
    ]
    folder = model_folder(SMOLLM, "weights")
    prompt = Tokenizer(folder).encode_chat(
        messages_of(read_items(WORKFLOW_ROOT / "data/items/computed.jsonl")[0])
    )
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(
            torch.tensor([prompt])
        ).logits
    assert first["prompt_tokens"] == len(prompt)
    assert first["top_logprobs"][:5] == pytest.approx(
        logits[0, -1].log_softmax(0).topk(5).values.tolist(), abs=0.1
    )


def test_generation_gets_the_lengths_it_asks_for(table):
    requests = table("concurrency/requests")
    assert set(requests["load"]) == {"level-1", "level-3", "rate-4"} and requests["failure"].isna().all()
    assert set(zip(requests["prompt_tokens"], requests["output_tokens"], strict=True)) == {(64, 4)}
    assert (requests["ttft_s"] <= requests["e2e_s"]).all() and (requests["cached_tokens"] == 0).all()


def test_a_cases_prompt_tokens_are_the_servers_count(gguf_path, tmp_path):
    texts = [
        "Déjà vu: 1,234 naïve cafés.\n\n1.  12 more",
        "ما هي عاصمة مصر؟ أجب في ٣ كلمات.",
        "请用三句话总结这份文件。",
    ]
    cases = [Prompt(documents=[text], user=text, system=system) for text in texts for system in (None, text)]
    tokenizer = Tokenizer(model_folder(SMOLLM, "tokenizer"))

    async def counted():
        async with connect(Server(**llama_cpp_entry(gguf_path)), tmp_path / "server.log") as client:
            theirs = AsyncOpenAI(base_url=client.server.url, api_key="none")
            replies = [
                await theirs.chat.completions.create(model="m", messages=messages_of_case(case), max_tokens=1)
                for case in cases
            ]
        return [reply.usage.prompt_tokens for reply in replies]

    assert asyncio.run(counted()) == [len(split_tokens(case, tokenizer)[0]) for case in cases]
