"""A study with no measurement in it: a plan, and the catalog's timings under replay, capacity and dissect."""

import json

import pandas as pd
import pytest

from inferlab.architecture.model_files import installed_catalog
from inferlab.records.files import sha256
from inferlab.records.stamp import read_stamp
from inferlab.report.text import plain_text
from made_up_logs import LIMITS, catalog_log
from tiny import tiny_config
from tiny_study import REPORT, Study, inferlab, merged

pytestmark = pytest.mark.skipif(not installed_catalog(), reason="aiconfigurator-core is not installed")
GPUS = {"h100_sxm": {"price_per_gpu_hour": 2.5}, "l40s": {"price_per_gpu_hour": 0.1}, "a100_sxm": {}}
PLAN = {"model": "models/large", "weights": "fp8", "trace": "trace.csv", "rate_per_s": 150, "gpus": GPUS}
PLAN |= {"objectives": {"ttft_s": 0.5, "tpot_s": 0.04}, "tensor_parallel": [1], "max_num_seqs": [64]}
TRAFFIC = {"requests": 100, "prompt_tokens": 500, "output_tokens": 20}
CHANGES = {
    "studies": ["plan", "replay", "dissect"],
    "plan": {"chat": PLAN},
    "timings": {"gpu": None, "rented": {"gpu": "h200_sxm", "model": "models/large", "kv_cache": "fp8"}},
    "replay": {
        "cells": {"here": None},
        "capacity": {"here": None, "rented": {"timings": "rented", "synthetic": TRAFFIC, "requests": 200}},
    },
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    study = Study.create(tmp_path_factory.mktemp("planning") / "study")
    sizes = {"num_hidden_layers": 16, "hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 32000}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    tiny_config(**sizes, **heads, max_position_embeddings=4096).save_pretrained(study.folder / "models/large")
    rows = "".join(f"{place},{300 + place * 37 % 900},{5 + place * 7 % 30}\n" for place in range(600))
    (study.folder / "trace.csv").write_text(f"arrival_s,prompt_tokens,output_tokens\n{rows}")
    case = "model: models/large\nuser: Hello\nmax_output_tokens: 4\nrun: false\n"
    case += "deployment: {timings: rented, prompt_tokens: 99}\n"
    (study.folder / "case.yaml").write_text(case)
    study.configure(**CHANGES)
    study.run("results/plan/chat/options.parquet")
    study.options = pd.read_parquet(study.folder / "results/plan/chat/options.parquet")
    study.changes = merged(CHANGES, json.loads(study.options["config"][0]))
    study.configure(**study.changes)
    study.log = study.run(REPORT)
    return study


def test_the_command_gives_the_studys_options(built, monkeypatch):
    monkeypatch.chdir(built.folder)
    arguments = "plan models/large --weights fp8 --trace trace.csv --rate 150 --ttft 0.5 --tpot 0.04 --tp 1"
    code, printed = inferlab(*arguments.split(), "--gpu", "l40s=0.1", "--json")
    (option,) = json.loads(printed)
    assert code == 0 and list(option) == [*built.options.columns, "architectures"]
    assert built.options["gpu"].tolist() == ["l40s", "h100_sxm", "a100_sxm"]
    assert option["cost_per_hour"] == built.options["cost_per_hour"][0]


def test_a_pasted_option_gives_the_same_attainment_and_nothing_is_measured(built):
    cells = pd.read_parquet(built.folder / "results/replay/cells.parquet")
    assert cells["attainment_pct"].tolist() == [pytest.approx(built.options["attainment_pct"][0])]
    assert "rule measure_" not in built.log and "rule search_plan" not in built.log
    assert inferlab("verify", built.folder / "results")[0] == 0


@pytest.mark.parametrize("table", ["replay/capacity/rented/probes", "dissect/hello/latency"])
def test_a_stamp_names_the_catalogs_tables(built, table):
    devices = read_stamp(built.folder / f"results/{table}.parquet")["measured_on"]
    (tables,) = (each["tables"] for each in devices if each["device"] == "catalog")
    assert tables and all("h200_sxm" in path for path in tables)
    assert all(sha256(installed_catalog().folder / path) == digest for path, digest in tables.items())


def test_the_report_calls_it_an_estimate_and_takes_memory_from_the_gpus_name(built):
    report = (built.folder / REPORT).read_text()
    for said in (
        "Nothing was measured on these GPUs",
        "vllm serve",
        "No price was given for `A100 SXM 80 GB`",
        "[140 GiB]",
    ):
        assert said in report
    assert "unlimited memory" not in report and "Measured on" not in report


def test_a_new_price_ranks_again_without_a_search(built, tmp_path):
    study = built.copy_to(tmp_path / "study")
    study.configure(
        **merged(built.changes, {"plan": {"chat": {"gpus": {"l40s": {"price_per_gpu_hour": 9}}}}})
    )
    assert study.pending() == {"rank_plan", "write_report"}


def test_the_report_shows_what_each_objective_costs(built):
    frontier = pd.read_parquet(built.folder / "results/plan/chat/frontier.parquet")
    as_asked = frontier[frontier["change"] == "as asked"].groupby("gpu")["gpus"].max()
    assert as_asked.to_dict() == dict(zip(built.options["gpu"], built.options["gpus"], strict=True))
    assert "frontier-chat.png" in built.report() and "or one SLO were changed" in built.report()


def test_a_run_fails_with_the_cause_first_when_no_fleet_can_work(built, tmp_path):
    study = built.copy_to(tmp_path / "study")
    study.configure(**CHANGES | {"studies": ["plan"], "plan": {"chat": PLAN | {"max_model_len": 1000}}})
    output = study.run(python=("-c", "from inferlab.cli import main; main()", "run"), succeeds=False)
    assert "are longer than the context limit of 1,000 tokens" in " ".join(output.split())
    assert "are longer than the max_model_len of 1,000 tokens" in plain_text(study.report())
    assert "None of these GPUs will do" in study.report()


def test_a_plan_for_more_of_a_logged_server_has_no_command_and_replays_as_a_cell(tmp_path):
    study = Study.create(tmp_path / "study")
    catalog_log(requests=400, rate_per_s=8, output_tokens=40).to_csv(study.folder / "log.csv", index=False)
    plan = {"timings": "prod", "traffic_scale": 30, "gpus": {"ours": {"price_per_gpu_hour": 2}}}
    changes = {"studies": ["plan"], "timings": {"prod": {"log": "log.csv", **LIMITS}}, "plan": {"more": plan}}
    study.configure(**changes)
    study.run(REPORT)
    option = pd.read_parquet(study.folder / "results/plan/more/options.parquet").iloc[0]
    assert option["gpus"] > 1 and pd.isna(option["command"]) and "of the fitted server" in study.report()
    study.configure(**merged(changes, json.loads(option["config"])))
    study.run("results/replay/cells.parquet")
    cells = pd.read_parquet(study.folder / "results/replay/cells.parquet").set_index("cell")
    assert cells.loc["ours", "attainment_pct"] == pytest.approx(option["attainment_pct"])
