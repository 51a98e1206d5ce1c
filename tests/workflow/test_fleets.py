"""A gateway's log of a fleet, through the workflow to the report."""

import numpy as np
import pytest

from logged_fleet import attainment, fleet_log, traffic
from served_study import plain_report, study_of, table
from tiny_study import REPORT, inferlab

OBJECTIVES = {"ttft_s": 1, "tpot_s": 0.05}
PROD = {"log": "log.csv", "max_num_batched_tokens": 2048, "shared_prefix_tokens": 0}


def first_page_of(study):
    return plain_report(study).partition("\n## ")[0]


def test_a_fleets_log_gives_its_headroom_a_launch_day_and_a_plan(tmp_path):
    study = study_of(
        tmp_path / "study",
        studies=["replay", "plan"],
        timings={"prod": PROD | {"kv_blocks": 50_000}},
        replay={
            "what_if": {"launch": {"timings": "prod", "objectives": OBJECTIVES, "traffic_multiples": [5]}}
        },
        plan={"next": {"timings": "prod", "traffic_scale": 5, "objectives": OBJECTIVES, "frontier": False}},
    )
    log = fleet_log(traffic(9, 1200), 3, "round_robin", lambda replica, _: 1.5 if replica == 1 else 1)
    log.replace({"pod-1": "<b>|slow"}).to_csv(study.folder / "log.csv", index=False)
    study.run(REPORT)
    headroom, first_page = table(study, "replay/what_if/launch/headroom"), first_page_of(study)
    assert headroom["replicas"].tolist() == [3, 2] and set(headroom["routing"]) == {"round_robin"}
    assert headroom["headroom_times"].is_monotonic_decreasing and 2 < headroom["headroom_times"][0] < 3.5
    assert (
        "Slower than the other replicas: `<b>|slow`" in first_page and "with one replica lost" in first_page
    )
    needed = table(study, "replay/what_if/launch/scenarios")["replicas_needed"].max()
    assert f"at 5.00× today's peak, needs {needed} replicas" in first_page and "launch-" not in first_page
    assert f"**Launch day fails: add {needed - 3} replicas.**" in plain_report(study)
    assert "| Prompts twice as long |" in study.report()
    # New replicas are typical ones, and today's fleet keeps its slow one.
    planned = table(study, "plan/next/options")["replicas"].item()
    assert 4 <= planned < needed
    assert inferlab("verify", study.folder / "results")[0] == 0 and not study.pending()


def test_a_log_that_cannot_be_replayed_gives_its_own_figures_and_no_prediction(tmp_path):
    what_if = {"today": {"timings": "prod", "objectives": OBJECTIVES}}
    study = study_of(
        tmp_path / "study", studies=["replay"], timings={"prod": PROD}, replay={"what_if": what_if}
    )
    log = fleet_log(traffic(4, 400)).drop(columns="replica")
    log[["ttft_s", "e2e_s"]] += 2.0 * (np.arange(len(log)) % 4 == 0)[:, None]
    log.to_csv(study.folder / "log.csv", index=False)
    study.run(REPORT)
    (row,) = table(study, "replay/what_if/today/headroom").itertuples()
    assert np.isnan(row.headroom_times) and table(study, "replay/capacity")["rate_per_s"].isna().all()
    assert row.measured_attainment_pct == pytest.approx(100 * attainment(log))
    assert row.measured_mean_ttft_s == pytest.approx(log["ttft_s"].mean())
    assert "75% of its answered requests were within" in first_page_of(study)
    assert "### The running fleet already misses its SLOs" in first_page_of(study)
    assert "p90 time to first token" in study.run("check", succeeds=False)
