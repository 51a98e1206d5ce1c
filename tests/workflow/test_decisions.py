"""One study of several profiles and loads, and what its decisions say."""

import re

import numpy as np
import pandas as pd
import pytest

from inferlab.report.text import plain_text
from made_up_timings import write_llmservingsim
from tiny import save_tiny_model, tiny_config
from tiny_study import FEW, REPORT

TRAFFIC = {"requests": 200, "prompt_tokens": 500, "output_tokens": 20}
ON_THE_GPU = {"timings": "gpu", "max_num_seqs": 8, "device_memory_gib": 24}
CHANGES = {
    "studies": ["profile", "predictor", "replay"],
    "profiles": {"wide": {"model": "models/wide", "tensor_parallel": [1]}},
    "timings": {"gpu": {"path": "gpu", "model": "models/made-up"}},
    "replay": {
        "cells": {
            "here": None,
            "users": {
                "timings": "wide",
                "synthetic": FEW,
                "concurrency": 2,
                "measure": True,
                "run_if_gate_fails": True,
            },
            "flood": ON_THE_GPU | {"synthetic": TRAFFIC | {"rate_per_s": 1000}, "max_model_len": 600},
        },
        "capacity": {
            "here": None,
            "plain": ON_THE_GPU | {"synthetic": TRAFFIC, "requests": 200},
            "unknown": {"timings": "gpu", "synthetic": TRAFFIC},
            "split": ON_THE_GPU | {"synthetic": TRAFFIC, "requests": 200, "tensor_parallel": 2},
            "cramped": ON_THE_GPU | {"synthetic": TRAFFIC, "device_memory_gib": 0.1},
        },
    },
}


@pytest.fixture(scope="module")
def built(finished, tmp_path_factory):
    study = finished.copy_to(tmp_path_factory.mktemp("decisions") / "study")
    save_tiny_model(study.folder / "models/wide", hidden_size=64)
    sizes = {"num_hidden_layers": 10, "hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 8192}
    heads = {"num_attention_heads": 8, "head_dim": 128, "max_position_embeddings": 4096}
    tiny_config(**sizes, **heads).save_pretrained(study.folder / "models/made-up")
    for tp in (1, 2):
        write_llmservingsim(study.folder / "gpu", tp)
    study.configure(**CHANGES)
    study.log = study.run(REPORT)
    return study


def decision(study, asked):
    parts = re.split("\n##+ ", (study.folder / REPORT).read_text())
    (part,) = (each for each in parts if each.startswith(asked))
    return part


def test_a_named_profile_is_timed_and_gated_apart_and_shown_beside_the_local_one(built):
    assert built.log.count("rule measure_attention:") == 1 and "profile_folder=profiles/wide" in built.log
    gate = pd.read_parquet(built.folder / "results/predictor/gate.parquet")
    assert set(gate["timings"]) == {"local", "wide", "gpu"}
    lines = built.report().splitlines()
    assert any(line.startswith("|") and "`local`" in line and "`wide`" in line for line in lines)
    assert "*It holds for:* `wide` on" in decision(built, "What latency will `users`")


@pytest.mark.parametrize(("table", "e2e_s"), [("requests", "e2e_s"), ("measured", "measured_e2e_s")])
def test_a_closed_loop_keeps_its_users_in_flight_on_both_clocks(built, table, e2e_s):
    requests = pd.read_parquet(built.folder / f"results/replay/users/{table}.parquet")
    starts, ends = requests["arrival_s"].to_numpy(), (requests["arrival_s"] + requests[e2e_s]).to_numpy()
    in_flight = ((starts <= starts[:, None]) & (ends > starts[:, None] + 1e-9)).sum(axis=1)
    assert len(requests) == FEW["requests"] and np.max(in_flight) == 2


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("What latency will `flood`", ["**It is overloaded:**", "requests are rejected**"]),
        ("What request rate can `plain`", ["**Up to", "confirmed by a simulation of", "[24 GiB]"]),
        ("What request rate can `unknown`", ["**Not known.**", "give device_memory_gib or kv_blocks"]),
        ("What request rate can `split`", ["[24 GiB]", "It assumes a link of"]),
        ("What request rate can `cramped`", ["**Not known.**", "leaves no room for the KV cache"]),
    ],
)
def test_a_decision_says_what_it_assumed_and_what_weakens_it(built, asked, said):
    row = decision(built, asked)
    assert [each for each in said if each not in row] == []


def test_a_skipped_search_fails_the_check(built):
    output = built.run("check", succeeds=False)
    assert re.search("search cramped: .* FAIL +it was skipped", output)
    assert re.search("search plain: .* pass", output)


def test_the_first_page_stays_one_page_however_many_decisions_there_are(built):
    page = plain_text((built.folder / REPORT).read_text().partition("\n## ")[0])
    assert len(page.split()) <= 450 and "overloaded" in page
