"""A study folder of each release, as that release wrote it: every study that it had, on tiny models."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from inferlab.records.stamp import read_stamp
from inferlab.records.store import Store
from inferlab.records.tables import read_table
from tiny_study import REPORT, Study, inferlab, rewrite

# The measuring rules that a release did not have yet.
NEW_SINCE = {"491bdb3": {"measure_under_load", "continue_sweep", "check_cures"}, "28ece5f": {"check_cures"}}
MEASURING = ("measure_", "generate_", "continue_", "check_cures", "probe_", "confirm_", "fetch_")


def unpacked(release, folder):
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/{release}.tar.xz", folder)
    return Study(folder)


def traces(results, identifiers):
    return {inferlab("trace", identifier, "--results", results)[0] for identifier in identifiers}


def raw_tables(results):
    stamps = {path: read_stamp(path) for path in results.glob("**/*.parquet")}
    is_raw = {
        path: stamp["rule"].startswith(MEASURING) and path.stem != "peak" for path, stamp in stamps.items()
    }
    return {path: read_table(path) for path in stamps if is_raw[path]}


@pytest.mark.parametrize("release", NEW_SINCE)
def test_a_folder_opens_verifies_and_traces_and_a_run_repeats_no_measurement(release, tmp_path):
    """The server that the second release loaded is gone."""
    study, untouched = unpacked(release, tmp_path / "study"), unpacked(release, tmp_path / "untouched")
    results = study.folder / "results"
    identifiers = read_table(results / "report/numbers.parquet").groupby("table")["id"].first()
    assert inferlab("verify", results)[0] == 0 and traces(results, identifiers) == {0}
    raw = raw_tables(results)
    assert study.would_measure() <= NEW_SINCE[release]

    study.run(REPORT, "--config", "quote_user_text=true")
    assert {each.rule for each in study.stored() if each.run} == NEW_SINCE[release]
    stored = [read_table(path) for path in results.glob("measurements/*/*/*.parquet")]
    for path, before in raw.items():
        assert read_stamp(path)["format"] == 2
        assert any(set(before) <= set(each) and each[before.columns].equals(before) for each in stored), path
        if path.parts[-2:] != ("other", "ceilings_samples.parquet"):  # it shares the first profile's
            pd.testing.assert_frame_equal(read_table(path)[before.columns], before)
    assert inferlab("verify", results)[0] == 0 and traces(results, identifiers) == {0}
    assert (
        read_stamp(results / "profile/attention.parquet")["device_memory_gib"] == 24
    )  # of the release's machine
    assert "older version" not in study.report()
    assert "Nothing to be done" in study.run(REPORT, "--config", "quote_user_text=true")
    assert "0 only in A" in inferlab("compare", untouched.folder, results)[1]


def test_two_servers_with_the_same_settings_each_keep_their_own_load(tmp_path):
    study = unpacked("28ece5f", tmp_path)
    config = yaml.safe_load((tmp_path / "config/config.yaml").read_text())
    config["servers"]["twin"] = config["servers"]["mine"]
    config["concurrency"]["servers"].append("twin")
    (tmp_path / "config/config.yaml").write_text(yaml.safe_dump(config))
    mine, twin = (f"results/concurrency/servers/{name}/requests.parquet" for name in ("mine", "twin"))
    for path in shutil.copytree((tmp_path / mine).parent, (tmp_path / twin).parent).glob("*.parquet"):
        rewrite(path, lambda rows: rows[:-1], wildcards={"server": "twin"})
    counts = [len(read_table(tmp_path / path)) for path in (mine, twin)]
    study.run(mine)
    study.run(twin, mine)
    assert [len(read_table(tmp_path / path)) for path in (mine, twin)] == counts


def test_a_peak_for_which_no_load_was_sent_needs_no_server(tmp_path):
    study = unpacked("28ece5f", tmp_path)
    rewrite(tmp_path / "results/replay/capacity/peak/peak_loads.parquet", lambda rows: rows[:0])
    study.edit("config/config.yaml", "      confirm_s: 25", "      confirm_s: 25\n      max_num_seqs: [3]")
    study.run(peak := "results/replay/capacity/peak/peak.parquet")
    assert "running server's" in read_table(tmp_path / peak)["unconfirmed"].item()
    assert not study.stored("confirm_peak") and "Nothing to be done" in study.run(peak)


def test_a_table_that_survived_only_as_a_hidden_file_is_there_again(tmp_path):
    study = unpacked("28ece5f", tmp_path)
    folder = study.folder / "results/concurrency/servers/mine"
    before = read_table(folder / "requests.parquet")
    for name in ("requests", "generation_windows"):
        (folder / f"{name}.parquet").rename(folder / f".{name}.previous")
    study.run("results/concurrency/servers/mine/requests.parquet")
    pd.testing.assert_frame_equal(read_table(folder / "requests.parquet"), before)


def test_a_measurement_whose_settings_or_files_have_changed_is_kept_and_not_taken_for_todays(tmp_path):
    study = unpacked("28ece5f", tmp_path)
    study.append("prompts.csv", "c,Another,json\n")
    study.edit("config/config.yaml", "max_items: 4", "max_items: 5")
    again = {
        "measure_speculation",
        "measure_agreement",
        "measure_under_load",
        "generate_answers",
        "measure_readout",
    }
    assert study.would_measure() == again | {"check_cures"}
    assert again < {each.rule for each in Store(study.folder / "results").recorded()}
