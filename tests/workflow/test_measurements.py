"""A device's measurements are repeated only for what decides them, and can be analysed on any machine."""

import shutil

from inferlab.records.stamp import read_stamp
from inferlab.records.tables import read_table
from inferlab.studies.speculative.settings import SpeculativeSettings
from tiny_study import REPORT, inferlab

LIBRARY = "source/workflow/inferlab"
ATTENTION = "results/profile/attention_samples.parquet"
DENSE = "results/profile/dense_samples.parquet"


def on_another_machine(study):
    study.append(f"{LIBRARY}/records/machine.py", 'def cpu_name():\n    return "Laptop"\n')


def test_an_upgrade_that_raises_no_method_measures_nothing(study):
    for path in (study.folder / LIBRARY).glob("**/*.py"):
        study.append(path, "\nUPGRADED = 1\n")
    output = study.run(REPORT, "--dry-run")
    assert "rule summarize_generation" in output and "Nothing needs measuring." in output


def test_a_trace_is_measured_again_for_other_requests_and_found_again_for_the_first(study):
    measured = "results/replay/here/measured.parquet"
    first = read_stamp(study.folder / measured)["data_sha256"]
    study.configure(replay={"cells": {"here": {"synthetic": {"seed": 1}}}})
    study.run(measured)
    assert read_stamp(study.folder / measured)["data_sha256"] != first
    study.configure(replay={"cells": {"here": {"objectives": {"ttft_s": 9}}}})
    study.run(measured)
    assert read_stamp(study.folder / measured)["data_sha256"] == first
    assert len(study.stored("measure_trace")) == 2


def test_a_measurement_that_fails_leaves_the_one_before(study):
    before = (study.folder / DENSE).read_bytes()
    study.append(f"{LIBRARY}/studies/profile/measure_dense.py", "raise RuntimeError('broken')\n")
    study.run(DENSE, "--force", succeeds=False)
    assert (study.folder / DENSE).read_bytes() == before


def test_another_machine_analyses_the_results_and_measures_only_when_forced(study):
    on_another_machine(study)
    before = study.stored()
    study.configure(studies=["profile"])
    study.edit(
        f"{LIBRARY}/studies/profile/study.py",
        "(name,))],\n        measuring=Measuring(method=1)",
        "(name,))],\n        measuring=Measuring(method=2)",
    )
    shutil.rmtree(study.folder / "results/profile")
    study.run(REPORT)
    assert study.stored() == before and inferlab("verify", study.folder / "results")[0] == 0
    assert "An older version of inferlab took its measurements**: `measure_dense`" in study.report()

    study.configure(studies=["profile"], profile={"dense": {"tokens": [1, 4]}})
    results = study.results()
    assert "would now measure on Laptop" in study.run(REPORT, succeeds=False) and study.results() == results
    study.run(DENSE, "--forcerun", "measure_dense")
    assert study.stored()[0].device["name"] == "Laptop" and study.stored()[1:] == before


def test_two_profiles_with_the_same_settings_are_both_measured(study):
    study.configure(
        studies=["profile"], profiles={"again": {}, "finer": {"dense": {"tokens": [1, 2, 4, 16]}}}
    )
    output = study.run(REPORT, "--dry-run")
    assert "measure_dense (profiles/again, profiles/finer):" in output
    assert "measure_attention (profiles/again):" in output


def test_two_models_whose_configs_come_from_the_catalog_share_no_measurement(study, catalog):
    for model in ("Qwen/Qwen3-0.6B", "Qwen/Qwen3-8B"):
        study.configure(profile={"model": model, "tensor_parallel": [1]})
        study.run(ATTENTION)
    assert len({each.key for each in study.stored("measure_attention")}) == 3
    assert set(read_table(study.folder / ATTENTION)["q_heads"]) == {32}


def test_a_case_that_could_not_run_is_not_stored(study):
    stages = "results/dissect/hello/stages.parquet"
    weights = study.folder / "models/target/model.safetensors"
    weights.rename(weights.with_suffix(".away"))
    study.run(stages)
    assert read_table(study.folder / stages).empty and len(study.stored("measure_case")) == 1
    assert "Nothing to be done" in study.run(stages)


def test_a_lost_store_is_filled_again_from_the_tables_at_the_documented_paths(study):
    before = {(each.rule, each.key, each.taken) for each in study.stored()}
    shutil.rmtree(study.folder / "results/measurements")
    assert study.pending() == set()
    assert {(each.rule, each.key, each.taken) for each in study.stored()} == before


def test_a_shipped_file_is_the_study_folders_own_copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(finished.folder)
    assert SpeculativeSettings().prompts == "data/prompts/speculative.jsonl"
    assert SpeculativeSettings(concurrency=[16]).prompts == "data/prompts/speculative_full.jsonl"
    monkeypatch.chdir(tmp_path)
    assert (tmp_path / SpeculativeSettings().prompts).is_file()
