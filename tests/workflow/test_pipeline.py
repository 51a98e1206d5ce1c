"""The real workflow, run once on tiny models. Each test then works on a copy of its results."""

import hashlib
import json
import os
import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tiny import save_tiny_model
from tiny_study import REPORT, Study, edit_a_value, inferlab

LIBRARY = "source/workflow/inferlab"
SWEEP = {
    "measure_speculation",
    "measure_agreement",
    "count_acceptance",
    "predict_under_load",
    "summarize_speculation",
    "write_report",
}
SPECULATION = SWEEP | {"measure_under_load"}
REPLAYS = {"replay_trace", "replay_with_drift", "search_capacity", "summarize_replay"}
GATE = REPLAYS | {"gate_predictor", "judge_case", "write_report"}
PUBLIC_COLUMNS = {
    "profile/attention": "prefill_chunk_size kv_cache_size batch_size is_prefill median_ms",
    "predictor/ablation": "timings tp candidate heldout_context_mape_pct monotone_and_nonnegative",
    "predictor/gate": "timings tp passed reason",
    "speculative/runs": "prompt_id method k repeat token_ids total_s",
    "sampling/generations": "setting prompt_id finish_reason n_tokens loop_score loops text",
    "concurrency/levels": "concurrency requests failed accuracy n_differs",
    "replay/here/requests": "arrival_s ttft_s tpot_s e2e_s",
    "dissect/hello": "prompt_tokens kv_cache_bytes gate_valid issues",
    "report/numbers": "id value unit",
}


def stamp_of(path):
    return json.loads(pq.read_schema(path).metadata[b"inferlab"])


def test_every_table_is_stamped_with_its_true_inputs(finished):
    for name, columns in PUBLIC_COLUMNS.items():
        assert set(columns.split()) <= set(pq.read_schema(finished.folder / f"results/{name}.parquet").names)
    for table in finished.folder.glob("results/**/*.parquet"):
        stamp = stamp_of(table)
        assert {"rule", "wildcards", "spec", "code", "machine", "packages", "created"} < stamp.keys()
        assert stamp["format"] == 2
        for entry in stamp["inputs"]:
            assert (
                hashlib.sha256((finished.folder / entry["path"]).read_bytes()).hexdigest() == entry["sha256"]
            )
    stamp = stamp_of(finished.folder / "results/speculative/summary.parquet")
    assert stamp["models"].keys() == {"models/target", "models/draft"}
    assert [(each["device"], each["dtype"], each["threads"]) for each in stamp["measured_on"]] == [
        ("cpu", "float32", 1)
    ]
    assert not list(finished.folder.glob("results/**/*.journal"))


def test_timing_jobs_ran_alone_on_three_cores(finished):
    running, crowded = set(), set()
    events = r"^localrule (\w+):\n(?:    .*\n)*?    jobid: (\d+)|Finished jobid: (\d+)"
    for rule, started, ended in re.findall(events, finished.log, re.MULTILINE):
        running = running | {(rule, started)} if started else {job for job in running if job[1] != ended}
        crowded |= {name for name, _ in running if len(running) > 1}
    assert crowded and not [name for name in crowded if name.startswith("measure_")]


def test_snakemake_keeps_count_of_its_cores_after_a_job_that_was_the_only_one_ready(tmp_path):
    """Before 9.17 it gave back cores that it had never taken, and timing jobs then ran side by side."""
    (tmp_path / "Snakefile").write_text(
        'rule all:\n  input: "a.timed", "b.timed"\n'
        'rule first:\n  output: touch("first")\n'
        'rule timed:\n  input: "first"\n  output: touch("{name}.timed")\n'
        '  shell: "mkdir busy && sleep 1 && rmdir busy"\n'
    )
    Study(tmp_path).run("--scheduler", "greedy")
    assert {path.name for path in tmp_path.glob("*.timed")} == {"a.timed", "b.timed"}


def test_parsing_the_workflow_imports_no_torch(study):
    output = study.run(REPORT, python=("-X", "importtime", "-m", "snakemake", "--cores", "1"))
    assert "Nothing to be done" in output and not re.search(r"\| +torch$", output, re.MULTILINE)


@pytest.mark.parametrize("forget", [False, True], ids=["with .snakemake", "without"])
def test_comments_touches_and_reordering_rerun_nothing(study, forget):
    study.configure(speculative={"k": [2, 1]})
    for path in ("config/config.yaml", f"{LIBRARY}/engine/runner.py", "source/scripts/measure_dense.py"):
        study.append(path, "\n# a comment\n")
    touched = ["prompts.csv", "timings.csv", "models/target/model.safetensors", f"{LIBRARY}/records/job.py"]
    if forget:
        shutil.rmtree(study.folder / ".snakemake")
    else:
        touched.append("results/profile/attention_samples.parquet")
    for path in touched:
        os.utime(study.folder / path)
    assert study.pending() == set()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"speculative": {"k": [1, 2, 3]}}, SPECULATION),
        ({"speculative": {"repeats": 2}}, SPECULATION),
        ({"predictor": {"gate_mape_pct": 7}}, GATE),
        ({"sampling": {"settings": {"greedy": {"temperature": 0.0}}}}, set()),
        ({"concurrency": {"objectives": {"ttft_s": 9}}}, {"summarize_generation", "write_report"}),
        ({"studies": ["profile", "predictor"]}, {"write_report"}),
        ({"replay": {"capacity": {"here": {"price_per_gpu_hour": 3}}}}, {"summarize_replay", "write_report"}),
    ],
)
@pytest.mark.parametrize("forget", [False, True], ids=["with .snakemake", "without"])
def test_a_setting_reruns_exactly_what_it_affects(study, changes, expected, forget):
    study.configure(**changes)
    if forget:
        shutil.rmtree(study.folder / ".snakemake")
    assert study.pending() == expected


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (f"{LIBRARY}/studies/speculative/measure.py", "EDITED = 1\n", set()),
        (
            f"{LIBRARY}/studies/speculative/analyze.py",
            "EDITED = 1\n",
            {"summarize_speculation", "write_report"},
        ),
        (f"{LIBRARY}/studies/predictor/gate.py", "EDITED = 1\n", GATE),
        (f"{LIBRARY}/report/templates/report.md.j2", "The end.\n", {"write_report"}),
        ("case.yaml", "policy: {max_ttft_s: 9}\n", {"judge_case", "write_report"}),
        ("models/draft/config.json", "\n", SPECULATION | {"fetch_model"}),
        (
            "timings.csv",
            "\n",
            GATE
            | {"import_timings", "audit_timings", "compare_predictors", "score_predictors", "fit_cost_model"},
        ),
    ],
)
def test_code_or_an_input_reruns_exactly_what_it_affects(study, path, text, expected):
    before = (study.folder / path).stat()
    study.append(path, text)
    os.utime(study.folder / path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert study.pending() == expected


def test_adding_a_sampler_setting_generates_for_it_alone(study):
    study.configure(sampling={"settings": {"dry": {"dry_multiplier": 0.8}}})
    assert study.run(REPORT).count("localrule generate_answers") == 1
    generations = pd.read_parquet(study.folder / "results/sampling/generations.parquet")
    assert generations.groupby("setting")["seed"].agg(tuple).nunique() == 1 and len(generations) == 4


def test_a_failed_run_leaves_no_report_and_the_retry_has_work(study):
    study.append(f"{LIBRARY}/studies/speculative/measure.py", "raise RuntimeError('broken')\n")
    study.configure(speculative={"repeats": 2})
    study.run(REPORT, succeeds=False)
    assert not (study.folder / REPORT).exists()
    assert study.pending() >= SWEEP
    assert "measure_speculation" in study.pending("results/speculative/summary.parquet")


def test_rerunning_one_table_sets_the_last_good_report_aside(study):
    study.configure(predictor={"gate_mape_pct": 1e-9})
    study.run("results/predictor/gate.parquet")
    aside = study.folder / "results/outdated"
    assert not (study.folder / REPORT).exists() and (aside / "report/figures/sampling.png").exists()
    assert all(
        "This report is outdated" in (aside / name).read_text() for name in ("report.md", "report.html")
    )
    assert inferlab("verify", study.folder / "results")[0] == 1
    study.run(REPORT)
    assert "failed validation" in (study.folder / REPORT).read_text() and not aside.exists()


def test_check_fails_with_either_gate(study):
    study.configure(studies=["profile", "dissect"])
    assert "Validation passed" in study.run("check")
    study.append("case.yaml", "policy: {max_prompt_tokens: 3}\n")
    assert "case hello: max_prompt_tokens" in study.run("check", succeeds=False)
    study.configure(studies=["predictor"], predictor={"gate_mape_pct": 1e-9})
    assert "latency model gpu at TP 1" in study.run("check", succeeds=False)


def test_an_edited_table_is_made_again(study):
    edit_a_value(study.folder / "results/speculative/runs.parquet", "total_s")
    assert study.pending() == SWEEP and study.would_measure() == set()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"speculative": {"kk": 1}}, "speculative.kk: unknown setting"),
        ({"threads": "many"}, "threads: Input should be a valid integer"),
        ({"speculative": {"prompts": "none.csv"}}, "speculative.prompts: none.csv does not exist"),
        ({"profile": {"model": "models/no/such"}}, "models/no/such cannot be found"),
        ({"sampling": {"settings": {"greedy": {"top_p": 2}}}}, "sampling.settings.greedy.top_p"),
        ({"sampling": {"max_new_tokens": 2000}}, "does not fit the model's context"),
        ({"device": "cuda:99"}, "device is cuda:99"),
        ({"speculative": {"draft": "models/other"}}, "another tokenizer"),
        ({"timings": {"gpu": {"tp": 8}}}, "no kernel timings match"),
        ({"replay": {"capacity": {"here": {"tensor_parallel": 4}}}}, "has no TP 4"),
        ({"dissect": {"cases": {"hello": "prompts.csv"}}}, "is not a valid case"),
    ],
)
def test_bad_input_gets_one_message_and_costs_nothing(study, changes, message):
    save_tiny_model(study.folder / "models/other", reverse_tokens=True)
    before = study.results()
    study.configure(**changes)
    output = study.run(REPORT, succeeds=False)
    assert output.count(message) == 1 and "Traceback" not in output
    assert study.results() == before


def test_the_adaptive_profile_exports_for_vidur(study):
    study.configure(profile={"budget_s": 1e-6})
    study.run("results/profile/vidur/attention.csv")
    exported = pd.read_csv(study.folder / "results/profile/vidur/attention.csv")
    assert len(exported) == 6 and (exported["time_stats.attn_prefill.median"] > 0).all()
