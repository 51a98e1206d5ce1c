"""The shipped job for a live server."""

import numpy as np
import pytest
import yaml

from batching_server import BatchingServer
from inferlab.workflow_root import WORKFLOW_ROOT
from served_study import entry, plain_report, study_of, table
from tiny_study import REPORT, inferlab, merged

STEP_S = 0.03
JOB = yaml.safe_load((WORKFLOW_ROOT / "config/jobs/server.yaml").read_text())


def job_study(folder, timings, **question):
    changes = {"timings": {"live": timings}, "replay": {"what_if": {"today": question}}}
    return study_of(folder, **merged(JOB, changes) | {"servers": {"mine": entry(STEP_S)}})


def ttfts_s(server, arrivals_s, prompts, answers):
    """The batching server's steps on a clock of their own, with none of the simulator's code."""
    now, running, first_s, arrived = 0.0, [], np.zeros(len(prompts)), 0
    while running or arrived < len(prompts):
        now = now if running else max(now, arrivals_s[arrived])
        while arrived < len(prompts) and arrivals_s[arrived] <= now:
            running.append([arrived, prompts[arrived], answers[arrived]])
            arrived += 1
        budget, stepped = server.budget, []
        for each in running[: server.seats]:
            if tokens := min(budget, each[1] or 1):
                budget, each[1] = budget - tokens, max(0, each[1] - tokens)
                stepped += [] if each[1] else [each]
        now += server.step_s + server.token_s * (server.budget - budget)
        for each in stepped:
            first_s[each[0]], each[2] = first_s[each[0]] or now, each[2] - 1
        running[: server.seats] = [each for each in running[: server.seats] if each[2]]
    return first_s - arrivals_s


def true_peak_per_s(question):
    """Its TPOT is always within the job's limit."""
    rng, count, low, high = np.random.default_rng(1), 10_000, 1.0, 10.0
    means = (question["synthetic"][name] for name in ("prompt_tokens", "output_tokens"))
    lengths = [np.rint(mean * rng.uniform(0.5, 1.5, count)).astype(int).tolist() for mean in means]
    arrivals_s = np.cumsum(rng.exponential(size=count))
    while high > 1.01 * low:
        rate = (low * high) ** 0.5
        ttft_s = np.quantile(ttfts_s(BatchingServer(STEP_S), arrivals_s / rate, *lengths), 0.9)
        low, high = (rate, high) if ttft_s <= question["objectives"]["ttft_s"] else (low, rate)
    return low


def test_the_job_ends_with_a_confirmed_peak_near_the_truth(tmp_path):
    study = job_study(tmp_path / "study", {"probe_s": 12}, confirm_s=60)
    study.run(REPORT)
    peak = table(study, "replay/capacity/today/peak").iloc[0]
    loads = table(study, "replay/capacity/today/peak_loads")
    assert peak.isna()["unconfirmed"], peak["unconfirmed"]
    # A busy machine only ever slows the server, whose steps are sleeps.
    assert 0.75 < peak["confirmed_per_s"] / true_peak_per_s(JOB["replay"]["what_if"]["today"]) < 1.1
    assert peak["confirmed_low_per_s"] <= peak["confirmed_per_s"] < peak["confirmed_high_per_s"]
    assert loads["rate_per_s"][loads["sustained"]].max() >= peak["confirmed_per_s"]
    assert loads["requests"].min() >= 50 and loads["duration_s"].sum() <= 60
    assert "real loads confirm" in plain_report(study) and peak["interval"] in plain_report(study)
    today = table(study, "replay/what_if/today/headroom").iloc[0]
    assert today["headroom_times"] == pytest.approx(peak["confirmed_per_s"] / today["peak_per_s"])
    assert "as real loads confirm" in plain_report(study).partition("\n## ")[0]
    assert inferlab("verify", study.folder / "results")[0] == 0 and not study.pending()


def test_probes_that_fail_validation_twice_give_no_prediction(tmp_path):
    study = job_study(tmp_path / "study", {"probe_s": 8, "gate_error_pct": 1e-6}, confirm_s=1)
    assert study.run(REPORT).count("Probing ") == 2
    report = plain_report(study)
    assert table(study, "replay/cells")["skipped"].notna().all() and "probed twice" in report
    assert "carries up to" not in report and "expect a" not in report and "### No prediction yet" in report
    assert "would do" in table(study, "replay/capacity/today/peak")["unconfirmed"].item()


@pytest.mark.parametrize("path", sorted(WORKFLOW_ROOT.glob("config/**/*.yaml")), ids=lambda path: path.stem)
def test_no_shipped_config_turns_validation_off_for_a_server_or_a_log(path):
    config = yaml.safe_load(path.read_text())
    fitted = {name for name, own in config.get("timings", {}).items() if "gpu" not in own or "log" in own}
    assert not (fitted and ("run_if_gate_fails" in str(config) or "gate_error_pct" in str(config)))
