"""Learning a server, comparing two, and checking them, through the workflow."""

import json
import re
import time

import pytest

from inferlab.client.launch import free_port
from inferlab.records.stamp import read_stamp
from made_up_logs import LIMITS, catalog_log
from served_study import at_port, entry, journalled, plain_report, running, study_of, table
from tiny_study import REPORT, inferlab

LOADS = {"max_items": 4, "levels": [1, 4], "generation": {"requests": 10, "output_tokens": 8}}


def test_a_log_alone_answers_the_peak_and_the_what_ifs(tmp_path, catalog):
    study = study_of(tmp_path / "study", studies=["replay"], timings={"prod": {"log": "log.csv", **LIMITS}})
    log = catalog_log(requests=400, rate_per_s=8, output_tokens=40)
    log.loc[[7, 90], "e2e_s"] = 0.0
    log.to_csv(study.folder / "log.csv", index=False, sep=";")
    study.run(REPORT)
    cells, report = table(study, "replay/cells").set_index("cell"), plain_report(study)
    e2e_s = cells["mean_e2e_s"].rename(lambda name: name.removeprefix("prod-"))
    assert e2e_s["as-it-is"] == pytest.approx(log["e2e_s"].mean(), rel=0.05)
    assert e2e_s["twice-the-traffic"] > e2e_s["twice-on-2-replicas"] < e2e_s["twice-the-prompts"]
    assert cells["beyond_seen"].notna().tolist() == [False, False, True, True]
    # Twice the traffic has twice the requests, and so short a log is then repeated four times.
    assert cells["requests"].tolist() == [400, 2 * 4 * 400, 400, 2 * 4 * 400]
    assert table(study, "replay/capacity")["rate_per_s"].item() > 8
    assert (
        "2 that have impossible values" in report
        and "beyond the loads that the latency model was fitted to" in report
    )
    assert inferlab("verify", study.folder / "results")[0] == 0 and not study.pending()
    assert "Validation passed" in study.run("check")

    study_of(study.folder, studies=["replay"], timings={"prod": {"log": "log.csv", "gate_error_pct": 0.001}})
    output = study.run("check", succeeds=False)
    assert re.search(r"latency model prod: held-out error +[\d.]+% +≤ 0.001% +FAIL", output)
    assert "rule import_log" not in output


def test_a_logs_model_and_gpu_size_its_cache(tmp_path, catalog):
    prod = {"log": "log.csv", "model": "Qwen/Qwen3-32B", "gpu": "h100_sxm", "speculates": True, **LIMITS}
    cells = {"a": {"timings": "prod", "run_if_gate_fails": True}}
    study = study_of(tmp_path / "study", timings={"prod": prod | {"gpu": "l40s"}}, replay={"cells": cells})
    catalog_log(requests=60, rate_per_s=2, output_tokens=40).to_csv(study.folder / "log.csv", index=False)
    output = study.run(run := "results/replay/a/run.parquet", succeeds=False)
    assert "timings.prod: The model does not fit on the server" in output
    study_of(study.folder, timings={"prod": prod}, replay={"cells": cells}).run(run)
    fit = table(study, "timings/prod/fit").iloc[0]
    # Of 72.9 GiB, the weights take 61 and vLLM's activations and graphs about 4.1. A token takes 256 KiB.
    assert fit["speculates"] and fit["kv_tokens"] == pytest.approx((72.9 - 61 - 4.1) * 4096, rel=0.01)
    assert table(study, "replay/a/run")["kv_blocks"].item() == fit["kv_tokens"] // 16


def test_a_probed_server_gets_its_peak_predicted_and_confirmed(tmp_path):
    search = {"timings": "live", "objectives": {"ttft_s": 0.6}, "confirm_s": 25, "run_if_gate_fails": True}
    study = study_of(
        tmp_path / "study",
        studies=["replay"],
        servers={"mine": entry(0.02) | {"headers": {"X-Team": "hunter2-hunter2"}}},
        timings={"live": {"server": "mine", "probe_s": 20, "max_concurrency": 40}},
        replay={"capacity": {"peak": search | {"synthetic": {"output_tokens": 12}, "requests": 200}}},
    )
    output = study.run(REPORT)
    assert "for at most 20 s, with at most 40 requests in flight" in output
    capacity, peak = (
        table(study, "replay/capacity").iloc[0],
        table(study, "replay/capacity/peak/peak").iloc[0],
    )
    assert (capacity["max_num_seqs"], capacity["kv_blocks"]) == (6, 4000)
    assert peak["predicted_per_s"] == capacity["rate_per_s"] and len(
        table(study, "replay/capacity/peak/peak_loads")
    )
    assert re.search("real loads confirm|peak is not confirmed", plain_report(study)) and not study.pending()
    files = [path for path in study.folder.rglob("*") if path.is_file() and path.name != "config.yaml"]
    stamps = json.dumps([read_stamp(path) for path in files if path.suffix == ".parquet"])
    assert "X-Team" in stamps and "hunter2" not in stamps + output
    assert not any(b"hunter2" in path.read_bytes() for path in files)


def test_two_servers_stand_side_by_side_and_the_check_names_the_one_that_breaks_a_limit(tmp_path):
    config = {
        "studies": ["concurrency"],
        "servers": {"quick": entry(0.01), "slow": entry(0.15)},
        "concurrency": LOADS | {"servers": ["quick", "slow"]},
    }
    study = study_of(tmp_path / "study", **config)
    study.run(REPORT)
    differences = table(study, "concurrency/differences").set_index(["load", "metric"])
    assert differences.loc[("level-1", "tpot_s"), "change_low_pct"] > 100
    assert differences.loc[("readout", "other_answers_pct"), "change_pct"] == 100
    assert "How does `slow` compare with `quick`?" in plain_report(study)

    table(study, "concurrency/decisions").to_parquet(study.folder / "accepted.parquet")
    limits = {
        "tpot_s": {"p50": 0.12},
        "max_failed_pct": 0,
        "max_changed_answers_pct": 0,
        "loads": ["level-1"],
    }
    output = study_of(study.folder, **config, check=limits | {"reference": "accepted.parquet"}).run(
        "check", succeeds=False
    )
    slow, changed = (line for line in output.splitlines() if "FAIL" in line)
    assert re.match(r"server slow, level-1: tpot_s.p50 +[\d.]+ s +≤ 0.12 s", slow)
    assert changed.startswith("server slow, compared with the reference") and " pass\n" in output


def test_a_server_that_dies_fails_the_job_and_a_check_sees_other_flags(tmp_path):
    port, requests = free_port(), "results/concurrency/requests.parquet"
    study = study_of(
        tmp_path / "study",
        studies=["concurrency"],
        servers={"mine": at_port(port)},
        concurrency={"server": "mine", "generation": {"levels": [1], "rates_per_s": [2], "requests": 10}},
        check={"max_failed_pct": 0},
    )
    assert "Start the server" in study.run(requests, succeeds=False)
    with running(port, 0.01) as server:
        run = study.start(requests)
        while run.poll() is None and b'"\\"level-1\\""' not in journalled(study):
            time.sleep(0.05)
        server.kill()
        assert "stopped answering during rate-2" in run.communicate()[0] and run.returncode
    with running(port, 0.01):
        assert "Resuming after" in study.run(requests)
    assert table(study, "concurrency/requests")["failure"].isna().all()
    with running(port, 0.02):
        assert re.search(r"^server mine, level-1: .* pass$", study.run("check"), re.MULTILINE)
    assert read_stamp(study.folder / requests)["measured_on"][0]["identity"]["version"] == "step 0.02"
