"""A measurement is repeated only for what decides it, and never replaced from another device unasked."""

import re
import shutil
from pathlib import Path

import pytest
from inferlab.pipeline.measurements import MEASURING_RULES, PROTECTED_RULES

from inferlab.records.fingerprint import used_pieces
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import read_table
from inferlab.workflow_root import WORKFLOW_ROOT
from tiny_study import REPORT, inferlab, rewrite

LIBRARY = "source/workflow/inferlab"
CEILINGS, DENSE = (f"results/profile/{name}_samples.parquet" for name in ("ceilings", "dense"))
KEEP, REPLACE = (("--config", f"{name}_measurements=true") for name in ("keep", "replace"))
JUDGING = r"inferlab\.(report|audit|simulator\.(?!workload)\w+|catalog|pricing|"
JUDGING += r"studies\.\w+\.(\w*section|figures|\w*decisions?|gate|policy))\b"


def as_if_measured_on_a_gpu(path):
    (device,) = read_stamp(path)["measured_on"]
    rewrite(path, lambda table: table, measured_on=[device | {"device": "cuda", "name": "NVIDIA H100"}])


@pytest.mark.parametrize(
    "rule", sorted(rule for rule in PROTECTED_RULES - {"confirm_peak"} if not rule.endswith("_named"))
)
def test_no_objective_analysis_or_report_is_part_of_a_measurements_code(rule):
    """The loads that confirm a peak are chosen by the objectives."""
    pieces = used_pieces(WORKFLOW_ROOT / f"scripts/{rule}.py", measures=True)
    assert len(pieces) > 1 and ("inferlab.settings", "Objectives") not in pieces
    assert [module for module, _ in pieces if re.match(JUDGING, module) and "settings" not in module] == []


def test_editing_objectives_analyses_and_the_report_times_nothing_again(study):
    settings = study.folder / LIBRARY / "settings.py"
    settings.write_text(
        settings.read_text().replace("ttft_s: Positive | None = 2.0", "ttft_s: Positive | None = 3.0")
    )
    for pattern in ("studies/*/analyze*.py", "studies/*/section.py", "predictors/*.py", "report/*.py"):
        for path in (study.folder / LIBRARY).glob(pattern):
            study.append(path, "EDITED = 1\n")
    pending = study.pending()
    assert {"search_capacity", "summarize_generation"} < pending and not pending & PROTECTED_RULES


def test_a_trace_that_is_prepared_again_is_measured_again_even_if_measurements_are_kept(study):
    study.configure(keep_measurements=True, replay={"cells": {"here": {"synthetic": {"seed": 1}}}})
    assert study.pending() == {
        "prepare_trace",
        "measure_trace",
        "replay_trace",
        "replay_with_drift",
        "summarize_replay",
        "write_report",
    }


def test_one_flag_keeps_measurements_whose_code_changed_and_the_report_says_so(study):
    study.configure(studies=["profile"])
    before = (study.folder / CEILINGS).read_bytes()
    study.append(f"{LIBRARY}/studies/profile/measure_ceilings.py", "EDITED = 1\n")
    assert "measure_ceilings" in study.pending()
    study.run(REPORT, *KEEP)
    assert (study.folder / CEILINGS).read_bytes() == before
    assert "`measure_ceilings` were kept with `keep_measurements`" in (study.folder / REPORT).read_text()
    assert inferlab("verify", study.folder / "results")[0] == 0
    study.configure(studies=["profile"], keep_measurements=True, profile={"dense": {"tokens": [1, 4]}})
    assert study.pending() & MEASURING_RULES == {"measure_dense"}


def test_another_devices_table_is_replaced_only_when_asked(study):
    as_if_measured_on_a_gpu(study.folder / CEILINGS)
    study.append(f"{LIBRARY}/studies/profile/measure_ceilings.py", "EDITED = 1\n")
    before = study.results()
    for arguments in ((REPORT,), (CEILINGS, "--forceall")):
        assert "was measured on NVIDIA H100" in study.run(*arguments, succeeds=False)
    assert study.results() == before
    study.run(CEILINGS, *REPLACE)
    assert read_stamp(study.folder / CEILINGS)["measured_on"][0]["device"] == "cpu"


def test_a_measurement_that_fails_leaves_the_one_before(study):
    before = (study.folder / DENSE).read_bytes()
    study.append(f"{LIBRARY}/studies/profile/measure_dense.py", "raise RuntimeError('broken')\n")
    study.run(DENSE, succeeds=False)
    assert (study.folder / DENSE).read_bytes() == before


def test_results_of_format_1_open_verify_trace_and_can_be_kept(study):
    """The archive is the tiny study's profile and predictor, as the first release stored them."""
    results = study.folder / "results"
    shutil.rmtree(results)
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1.tar.xz", study.folder)
    assert inferlab("verify", results)[0] == 0
    for identifier in read_table(results / "report/numbers.parquet").groupby("table")["id"].first():
        assert inferlab("trace", identifier, "--results", results)[0] == 0
    shutil.copytree(results, study.folder / "stored")
    measured = {path: path.read_bytes() for path in results.glob("profile/*_samples.parquet")}
    study.configure(studies=["profile", "predictor"], timings={"gpu": None})
    released = read_table(results / "report/numbers.parquet").groupby(["table", "column"])["id"].first()
    study.run(REPORT, *KEEP)
    assert {inferlab("trace", identifier, "--results", results)[0] for identifier in released} == {0}
    assert len(measured) == 4 and measured == {path: path.read_bytes() for path in measured}
    assert "were kept with" in (study.folder / REPORT).read_text() and inferlab("verify", results)[0] == 0
    assert inferlab("compare", study.folder / "stored", results)[0] in (0, 1)
