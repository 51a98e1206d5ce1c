import hashlib
import re
import shutil
from pathlib import PurePosixPath

import pandas as pd
import pytest

from inferlab.audit.compare import METRICS
from inferlab.records.stamp import read_stamp
from tiny_study import REPORT, edit_a_value, inferlab, rewrite

RUNS = "results/speculative/runs.parquet"


def test_trace_goes_down_to_the_raw_rows_and_the_input_files(finished):
    identifier = "speculative.summary.draft.k2.measured_speedup"
    _, output = inferlab("trace", identifier, "--results", finished.folder / "results")
    summary = pd.read_parquet(finished.folder / "results/speculative/summary.parquet")
    (row,) = summary.query("method == 'draft' and k == 2").itertuples()
    assert f"({row.measured_speedup!r})" in output and f"row {row.Index} " in output
    runs = pd.read_parquet(finished.folder / RUNS).query("method == 'draft' and k == 2").index
    assert f'{RUNS}: 10 rows, 2 with method="draft", k=2: {runs[0]}' in output
    prompts = hashlib.sha256((finished.folder / "prompts.csv").read_bytes()).hexdigest()
    for expected in ("rule measure_speculation", "decoding.k=[1, 2]", "raw measurement on", prompts):
        assert expected in output


def test_a_number_of_every_table_traces_and_a_wrong_id_gets_suggestions(finished):
    numbers = pd.read_parquet(finished.folder / "results/report/numbers.parquet")
    for identifier in numbers.groupby("table")["id"].last():
        status, output = inferlab("trace", identifier, "--results", finished.folder)
        assert status == 0 and "rule " in output and "[CHANGED" not in output
    with pytest.raises(ValueError, match=r"Similar ids: speculative\."):
        inferlab("trace", "measured_speedup", "--results", finished.folder)


def test_results_that_were_copied_alone_verify(finished, tmp_path):
    assert inferlab("verify", finished.folder / "results")[0] == 0
    shutil.copytree(finished.folder / "results", tmp_path / "monday")
    status, output = inferlab("verify", tmp_path / "monday")
    assert status == 0 and "note: prompts.csv: this input is not here" in output


def lose_the_stamp(path):
    pd.read_parquet(path).to_parquet(path)


def append(path):
    path.write_bytes(path.read_bytes() + b"\n")


@pytest.mark.parametrize(
    ("path", "damage", "first"),
    [
        (RUNS, lambda path: edit_a_value(path, "total_s"), "edited: {}"),
        (RUNS, lose_the_stamp, "edited: {}"),
        (RUNS, lambda path: path.write_bytes(path.read_bytes()[:99]), "edited: {}"),
        (RUNS, lambda path: path.unlink(), "missing: {}"),
        (RUNS, lambda path: rewrite(path, lambda runs: runs[1:]), "stale: results/report/numbers.parquet"),
        ("results/report/numbers.parquet", lambda path: edit_a_value(path, "value"), "edited: {}"),
        ("results/report/numbers.parquet", lambda path: path.unlink(), "missing: {}"),
        ("results/report.md", append, "edited: {}"),
        ("results/report/figures/sampling.png", append, "edited: {}"),
        ("prompts.csv", append, "edited: {}"),
        ("prompts.csv", lambda path: path.unlink(), "missing: {}"),
    ],
)
def test_verify_names_the_cause_first_and_blames_nothing_else(study, path, damage, first):
    shutil.rmtree(study.folder / ".snakemake")
    damage(study.folder / path)
    status, output = inferlab("verify", study.folder / "results")
    assert status == 1 and output.startswith(first.format(path)) and path in output
    assert (
        all(line.startswith("stale") for line in output.splitlines()[1:]) and "results/profile" not in output
    )


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        (REPORT, append),
        ("results/report/figures/sampling.png", lambda path: path.unlink()),
        ("results/report/pages/sampling.md", append),
        ("results/report.html", lambda path: path.unlink()),
    ],
)
def test_a_damaged_page_or_figure_is_made_again(study, path, damage):
    damage(study.folder / path)
    assert inferlab("verify", study.folder / "results")[0] == 1 and study.pending() == {"write_report"}


def test_a_rerun_repairs_whatever_verify_finds(study):
    append(study.folder / REPORT)
    (study.folder / "results/sampling/rates.parquet").unlink()
    pd.DataFrame({"mine": [1]}).to_parquet(study.folder / "results/notes.parquet")
    study.run(REPORT)
    status, output = inferlab("verify", study.folder / "results")
    assert status == 0 and "note: results/notes.parquet" in output


def test_verify_sees_an_edited_input_when_results_is_a_link(study, tmp_path):
    (tmp_path / "disk").mkdir()
    (study.folder / "results").symlink_to((study.folder / "results").rename(tmp_path / "disk/kept"))
    assert inferlab("verify", study.folder / "results")[0] == 0
    append(study.folder / "prompts.csv")
    assert inferlab("verify", study.folder / "results")[0] == 1


def test_trace_fails_on_a_changed_table_and_finds_cells_that_are_not_cited(study):
    arguments = ("trace", "speculative.summary.baseline.k0.prompts", "--results", study.folder / "results")
    status, output = inferlab(*arguments)
    assert status == 0 and output.startswith("speculative.summary.baseline.k0.prompts = 2")
    edit_a_value(study.folder / RUNS, "total_s")
    status, output = inferlab(*arguments)
    assert status == 1 and f"{RUNS} changed" in output


# What a decision cites to say what it is about, or as a part of a metric that is compared.
NO_EVIDENCE = re.compile(
    r"(tp|k|concurrency|offered(_per_s)?|requests|generations|n_compared|most_in_flight|max_num_\w+|rate_scale|steps"
    r"|(mean|asked)_(prompt|output)_tokens|trace_\w+|answers|judged|prompts|longest_tokens|not_known|with_floored_letters"
    r"|beyond_range_pct|machine_slowdown_pct|error_without_drift_pct|tenth_above_attainment_pct)"
)


def is_latency_at_capacity(table, column):
    """It is taken at the highest rate, which is compared, so it rises when a server carries more."""
    return table.startswith("replay/capacity") and column in ("slo_ttft_s", "slo_tpot_s", "slo_e2e_s")


def test_compare_covers_the_evidence_of_every_decision(finished):
    report = (finished.folder / REPORT).read_text()
    lines = [line for line in report.splitlines() if line.startswith("- ")]
    ids = dict(re.findall(r'^\[(\d+)\]: \S+ "(.+)"$', report, re.MULTILINE))
    numbers = pd.read_parquet(finished.folder / "results/report/numbers.parquet").set_index("id")
    cited = numbers.loc[[ids[label] for label in re.findall(r"\]\[(\d+)\]", "".join(lines))]].query(
        "unit != 'text'"
    )
    uncovered = {
        (table, column)
        for table, column in zip(
            cited["table"], cited["column"].str.replace("_low|_high", "", regex=True), strict=True
        )
        if not NO_EVIDENCE.fullmatch(column)
        and not is_latency_at_capacity(table.removeprefix("results/"), column)
        and not any(
            PurePosixPath("/", table).match(f"/{each.table}.parquet") and each.stem + each.unit == column
            for each in METRICS
        )
    }
    assert len(cited) > 50 and uncovered == set()


def scaled(factor, widen=1):
    def change(levels):
        value = levels["decisions_per_s"] * factor
        return levels.assign(
            decisions_per_s=value, decisions_low_per_s=value / widen, decisions_high_per_s=value * widen
        )

    return change


@pytest.mark.parametrize(
    ("change", "options", "status", "said"),
    [
        (scaled(1), [], 0, "0 worse, 0 better"),
        (scaled(0.5), [], 1, "concurrency/levels load=level-1 decisions_per_s .* worse"),
        (scaled(2), [], 1, "2 better"),
        (scaled(2), ["--only-worse"], 0, "2 better"),
        (scaled(0.9), [], 0, "0 worse"),
        (scaled(0.9), ["--tolerance-pct", 5], 1, "2 worse"),
        (scaled(0.5, widen=3), [], 0, "0 worse"),
        (lambda levels: scaled(1)(levels)[:1], ["--only-worse"], 1, "concurrency/levels.* missing from B"),
        (lambda levels: scaled(1)(levels).assign(failed=1), [], 1, "failed +0 +1 +worse"),
        (
            lambda levels: scaled(2)(levels).assign(n_differs=16),
            ["--only-worse"],
            1,
            "n_differs +0 +16 +worse",
        ),
    ],
)
def test_compare_tells_a_move_from_noise(study, tmp_path, change, options, status, said):
    rewrite(study.folder / "results/concurrency/levels.parquet", scaled(1))
    other = shutil.copytree(study.folder / "results", tmp_path / "other")
    rewrite(other / "concurrency/levels.parquet", change)
    found = inferlab("compare", study.folder / "results", other, *options)
    assert found[0] == status and re.search(said, found[1]) and "machine are the same" in found[1]
    assert "--only-worse" not in options or " better\n" not in found[1]


def test_compare_names_what_differs_in_settings_and_machine(finished, study):
    path = study.folder / "results/predictor/gate.parquet"
    rewrite(
        path,
        lambda gates: gates,
        spec={"gate_mape_pct": 7},
        machine=read_stamp(path)["machine"] | {"cpu": "Z80"},
    )
    _, output = inferlab("compare", finished.folder, study.folder)
    assert "setting.gate_mape_pct: 5.0 -> 7  [gate_predictor]" in output and '-> "Z80"' in output


def test_compare_refuses_a_damaged_folder(finished, study):
    edit_a_value(study.folder / RUNS, "total_s")
    with pytest.raises(ValueError, match=r"runs\.parquet is missing or edited"):
        inferlab("compare", finished.folder, study.folder)
