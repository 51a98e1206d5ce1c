"""A mistake in a what-if names the key that the user wrote, before anything runs."""

import pytest

from inferlab.errors import InputError
from inferlab.pipeline.config import load_config
from inferlab.pipeline.start import make_check
from inferlab.studies.replay import study as replay
from logged_fleet import fleet_log, traffic
from served_study import study_of

TIMINGS = {"prod": {"log": "log.csv"}}


def write_files(folder):
    fleet_log(traffic(2, 100)).to_csv(folder / "log.csv", index=False)
    (folder / "bad.csv").write_text("arrival_s,prompt_tokens,output_tokens\n0,10,5\n1,ten,5\n")
    (folder / "burst.csv").write_text("arrival_s,prompt_tokens,output_tokens\n0,10,5\n0,10,5\n")


def mistakes_of(entry):
    """That of the config, or else each job's."""
    try:
        config = load_config(
            {"timings": TIMINGS, "replay": {"what_if": {"launch": {"timings": "prod"} | entry}}}
        )
    except InputError as error:
        return [str(error)]
    jobs = [(task_of, {"search": "launch"}) for task_of in (replay.search_capacity, replay.explore_fleet)]
    jobs += [(replay.prepare_trace, {"cell": name}) for name in config.replayed.cells]
    found = []
    for task_of, wildcards in jobs:
        try:
            for check in task_of(config, wildcards).checks:
                make_check(config, check)
        except InputError as error:
            found.append(str(error))
    return found


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"timings": "prdo"}, "prdo"),
        ({"trace": "missing.csv"}, "missing.csv does not exist"),
        ({"trace": "bad.csv"}, "ten"),
        ({"trace": "burst.csv"}, "one instant"),
        ({"window_s": [5000, 6000]}, "log.csv"),
        ({"load": "night"}, "night"),
        ({"tensor_parallel": 2}, "tensor_parallel"),
        ({"device_memory_gib": 80}, "needs a model"),
        ({"speculation": {"method": "ngram", "k": 2, "server": "nowhere"}}, "nowhere"),
        ({"rate_per_s": 5, "traffic_scale": 2}, "not both"),
        ({"concurrency": 4}, "closed loop"),
        ({"traffic_multiples": [0]}, "traffic_multiples"),
    ],
)
def test_a_mistake_names_the_what_if(tmp_path, monkeypatch, entry, said):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)
    mistakes = mistakes_of(entry)
    assert mistakes
    for mistake in mistakes:
        assert "replay.what_if.launch" in mistake and said in mistake
        assert not any(
            word in mistake for word in ("replay.cells.", "replay.capacity.", "launch-", "results/")
        )


@pytest.mark.parametrize("entry", [{"replicas": 600}, {"prompt_scale": 600}])
def test_a_value_that_is_only_too_large_once_doubled_is_no_mistake(tmp_path, monkeypatch, entry):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)
    assert mistakes_of(entry) == []


def test_a_dry_run_refuses_it_too(tmp_path):
    what_if = {"launch": {"timings": "prod", "trace": "bad.csv"}}
    study = study_of(tmp_path / "study", studies=["replay"], timings=TIMINGS, replay={"what_if": what_if})
    write_files(study.folder)
    output = study.run("--dry-run", succeeds=False)
    assert "replay.what_if.launch: " in output and "bad.csv" in output and "launch-as-it-is" not in output
