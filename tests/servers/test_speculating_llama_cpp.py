"""The speculation sweep on two real llama.cpp servers, one with a draft model. The models are tiny and random."""

import re

import pytest
import torch

from gguf_model import write_gguf
from inferlab.records.tables import read_table
from inferlab.report.text import plain_text
from real_servers import llama_cpp_entry, needs
from tiny import tiny_model
from tiny_study import REPORT, Study

pytestmark = [needs("llama.cpp"), pytest.mark.hub]
DRAFTING = "--spec-type draft-simple --spec-draft-n-max 3 --spec-draft-p-min 0".split()
# In 16 bits, a random model's near ties would round either way.
EXACT = "-ctk f32 -ctv f32 -fa off".split()


def test_the_sweep_reports_what_the_server_itself_logs(tmp_path):
    model = tiny_model(vocab_size=49152, hidden_size=64, head_dim=16, attention_bias=False, mlp_bias=False)
    plain = llama_cpp_entry(write_gguf(tmp_path / "target.gguf", model=model))
    plain["launch"] += EXACT
    with torch.no_grad():
        model.lm_head.weight.add_(0.05 * torch.randn_like(model.lm_head.weight))
    draft = write_gguf(tmp_path / "draft.gguf", model=model)
    fast = plain | {"launch": [*plain["launch"], "-md", str(draft), *DRAFTING]}
    study = Study.create(tmp_path / "study")
    sweep = {"server": "fast", "plain_server": "plain", "concurrency": [2], "max_new_tokens": 12}
    study.configure(studies=["speculative"], servers={"fast": fast, "plain": plain}, speculative=sweep)
    study.run(REPORT)

    results = study.folder / "results"
    assert {each.rule for each in study.stored()} == {"measure_on_servers"}
    table, loads = (
        read_table(results / f"speculative/server_{name}.parquet") for name in ("speedups", "loads")
    )
    log = (results / "logs/measure_on_servers.server.log").read_text()
    logged = [tuple(map(int, each)) for each in re.findall(r"(\d+) accepted / +(\d+) generated", log)]
    accepted, drafted = map(sum, zip(*logged[-12:], strict=True))  # of the last level
    assert 0 < accepted < drafted and table["accepted_pct"].iloc[-1] == pytest.approx(
        100 * accepted / drafted
    )
    assert table["concurrency"].tolist() == [1, 2] and (table["tokens_per_step"] > 1).all()
    assert (table["measured_speedup_low"] < table["measured_speedup_high"]).all()
    assert not loads.query("not speculates")["drafted"].any()
    report = plain_text(study.report())
    assert (
        "Every greedy answer of the speculating server equals" in report
        and "break-even concurrency" in report
    )
