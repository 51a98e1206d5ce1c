"""A server is loaded again only when it, or what is asked of it, has changed, and no load is ever lost."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from inferlab.client.launch import free_port
from inferlab.records.stamp import read_stamp
from served_study import at_port, entry, journalled, running, study_of, table, tokens_generated, wait_for
from tiny_study import REPORT, inferlab

REQUESTS, PROBES = "results/concurrency/requests.parquet", "results/timings/live/probes.parquet"
LIBRARY = "source/workflow/inferlab"
FORCED = (REQUESTS, "--forcerun", "measure_generation")
FIRST_LOAD_DONE = b'"\\"level-1\\""'
INFERLAB_RUN = ("-c", "from inferlab.cli import main; main()", "run")


@pytest.fixture
def port():
    return free_port()


def loads(folder, port, requests=4, rates_per_s=(), **config):
    generation = {"levels": [1], "requests": requests, "output_tokens": 4, "rates_per_s": list(rates_per_s)}
    concurrency = {"server": "mine", "max_items": 2, "levels": [1], "generation": generation}
    return study_of(
        folder, studies=["concurrency"], servers={"mine": at_port(port)}, concurrency=concurrency, **config
    )


def shown(study, path=REQUESTS):
    return (study.folder / path).read_bytes()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def version_shown(study):
    return read_stamp(study.folder / REQUESTS)["measured_on"][-1]["identity"]["version"]


def test_a_setting_that_is_changed_back_finds_its_measurement(tmp_path, port):
    with running(port, 0.002):
        (study := loads(tmp_path / "study", port)).run(REQUESTS)
        first = shown(study)
        loads(study.folder, port, requests=5).run(REQUESTS)
        assert len(table(study, "concurrency/requests")) == 5
        generated = tokens_generated(port)
        assert loads(study.folder, port).would_measure(REQUESTS) == set()
        study.run(REQUESTS)
        assert (shown(study), tokens_generated(port), len(study.stored())) == (first, generated, 2)


def test_a_server_is_measured_again_only_under_an_identity_that_is_new(tmp_path, port):
    study = loads(tmp_path / "study", port, check={"max_failed_pct": 0})
    with running(port, 0.002):
        study.run(REQUESTS)
    with running(port, 0.002):
        assert "Nothing to be done" in study.run(REQUESTS) and not tokens_generated(port)
    with running(port, 0.003):
        assert "model, version or flags changed" in study.run(REQUESTS, "--dry-run") and not tokens_generated(
            port
        )
        study.run(REQUESTS)
        assert version_shown(study) == "step 0.003"
    with running(port, 0.002):
        study.run(REQUESTS)
        assert version_shown(study) == "step 0.002" and not tokens_generated(port)

    assert (
        "cannot be reached, so its stored measurements are used" in study.run(REQUESTS)
        and version_shown(study) == "step 0.002"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)], cwd=tmp_path
    ) as other:
        try:
            wait_for(lambda: is_listening(port), other)
            assert "lists no model" in study.run(REQUESTS)
        finally:
            other.kill()
    for arguments in (("check",), FORCED):
        assert "Nothing answers" in study.run(*arguments, succeeds=False)
    with running(port, 0.002):
        study.run("check")
        assert tokens_generated(port) and len(study.stored("measure_generation")) == 3


def test_a_url_whose_variable_names_another_host_is_another_server(tmp_path, port, monkeypatch):
    study, other = loads(tmp_path / "study", "${PORT}"), free_port()
    with running(port, 0.002), running(other, 0.002):
        for each in (port, other):
            monkeypatch.setenv("PORT", str(each))
            study.run(REQUESTS)
            assert tokens_generated(each)


def test_a_launched_server_is_measured_again_when_its_script_changes(tmp_path):
    server = entry(0) | {"launch": ["sh", "-c", "exec sh serve.sh {port}"]}
    concurrency = {"server": "mine", "generation": {"levels": [1], "requests": 2, "output_tokens": 2}}
    study = study_of(tmp_path / "study", servers={"mine": server}, concurrency=concurrency)
    for step_s in (0.002, 0.003, 0.002):
        (study.folder / "serve.sh").write_text(f"exec {' '.join(entry(0)['launch'][:2])} $1 {step_s}\n")
        study.run(REQUESTS)
        assert version_shown(study) == f"step {step_s}"
    (study.folder / "serve.sh").unlink()
    assert "Nothing to be done" in study.run(REQUESTS) and len(study.stored()) == 2


def test_several_targets_or_none_can_be_asked_of_a_new_folder(tmp_path, port):
    study = loads(tmp_path / "study", port, check={"max_failed_pct": 0})
    both = {"measure_generation", "measure_readout"}
    assert study.would_measure(REQUESTS, "results/concurrency/levels.parquet", REPORT, "check") == both
    assert study.would_measure("--forcerun", "measure_readout") == both


@pytest.mark.parametrize("flags", [("--force",), ("--forceall",), ("-R", f"./{REQUESTS}")])
def test_every_way_to_force_a_job_adds_a_measurement(tmp_path, port, flags):
    with running(port, 0.002):
        (study := loads(tmp_path / "study", port)).run(REQUESTS)
        (first,) = study.stored()
        study.run(REQUESTS, *flags)
        newest, older = study.stored()
        assert older == first and newest.is_shown_by(read_stamp(study.folder / REQUESTS))
        assert "Nothing to be done" in study.run(REQUESTS)


@pytest.mark.parametrize("killed", ["the server", "the run"])
def test_a_forced_repeat_that_fails_loses_nothing_and_only_a_forced_run_resumes_it(tmp_path, port, killed):
    study = loads(tmp_path / "study", port, requests=6, rates_per_s=[2])
    with running(port, 0.002) as server:
        study.run(REQUESTS)
        first, repeat = shown(study), study.start(*FORCED)
        wait_for(lambda: FIRST_LOAD_DONE in journalled(study), repeat)
        if killed == "the run":
            os.killpg(repeat.pid, signal.SIGKILL)
        server.kill()
        repeat.communicate()
    assert repeat.returncode and shown(study) == first
    study.run(REQUESTS)
    assert shown(study) == first
    with running(port, 0.002):
        study.run(REQUESTS)
        assert shown(study) == first and not tokens_generated(port)
        assert "Resuming after" in study.run(*FORCED)
    assert shown(study) != first and len(study.stored()) == 2 and not journalled(study)


def test_a_forced_probe_whose_server_dies_keeps_the_earlier_table(tmp_path, port):
    timings = {"live": {"server": "mine", "probe_s": 8, "max_concurrency": 8}}
    study = study_of(tmp_path / "study", servers={"mine": at_port(port)}, timings=timings)
    with running(port, 0.01) as server:
        study.run(PROBES)
        first, generated = shown(study, PROBES), tokens_generated(port)
        repeat = study.start(PROBES, "--forcerun", "probe_server")
        wait_for(lambda: tokens_generated(port) > generated + 30, repeat)
        server.kill()
        repeat.communicate()
    assert repeat.returncode and shown(study, PROBES) == first and len(study.stored()) == 1


def test_servers_that_are_reordered_or_renamed_are_not_loaded_again_and_twins_are_both_loaded(tmp_path, port):
    def compare(*names):
        servers = {"a": at_port(port), "b": at_port(other), "renamed": at_port(other), "twin": at_port(port)}
        concurrency = {"servers": names, "generation": {"levels": [1], "requests": 4, "output_tokens": 4}}
        study = study_of(
            tmp_path / "study", servers=servers, concurrency=concurrency | {"servers": list(names)}
        )
        study.run(REQUESTS, f"results/concurrency/servers/{names[1]}/requests.parquet")
        return study

    with running(port, 0.002), running(other := free_port(), 0.003):
        assert version_shown(compare("a", "b")) == "step 0.002"
        generated = tokens_generated(port), tokens_generated(other)
        assert version_shown(study := compare("renamed", "a")) == "step 0.003"
        assert (tokens_generated(port), tokens_generated(other)) == generated and len(study.stored()) == 2
        compare("a", "twin")
        assert tokens_generated(port) > generated[0] and len(study.stored()) == 3


def test_only_a_raised_method_has_a_server_loaded_again_after_an_upgrade(tmp_path, port):
    (tmp_path / "trace.csv").write_text("arrival_s,prompt_tokens,output_tokens\n0,9,2\n0.1,9,2\n")
    study = loads(tmp_path / "study", port)
    study.edit("config/config.yaml", "    requests: 4", "    requests: 4\n    trace: ../trace.csv")
    study.copy_the_source()
    with running(port, 0.002):
        study.run(REPORT)
        generated = tokens_generated(port)
        for path in (study.folder / LIBRARY).glob("**/*.py"):
            study.append(path, "\nUPGRADED = 1\n")
        assert not {rule for rule in study.pending() if rule.startswith("measure_")}
        study.run(REPORT)
        assert tokens_generated(port) == generated

    study.edit(
        f"{LIBRARY}/studies/concurrency/study.py",
        "check)}, measuring=Measuring(method=1)",
        "check)}, measuring=Measuring(method=2)",
    )
    study.run(REPORT)
    assert "An older version of inferlab took its measurements" in study.report()
    with running(port, 0.002):
        assert study.would_measure() == {"measure_generation"}
        study.run(REPORT)
    assert "An older version" not in study.report()
    assert [each.method for each in study.stored("measure_generation")] == [2, 1]


def test_a_damaged_file_in_the_store_is_named_and_never_used(tmp_path, port):
    def damage(measurement):
        file = measurement.folder / "requests.parquet"
        file.write_bytes(file.read_bytes().replace(b"inferlab", b"inferlob", 1))
        return str(file.relative_to(study.folder))

    study = loads(tmp_path / "study", port)
    with running(port, 0.002):
        study.run(REQUESTS)
        first = shown(study)
        study.run(*FORCED)
    second, named = shown(study), damage(study.stored()[0])
    assert (
        f"{named} is damaged" in study.run(REQUESTS) and shown(study) == second
    )  # the copy is taken in again
    assert named in inferlab("verify", study.folder)[1]

    for each in study.stored()[:2]:
        damage(each)
    (study.folder / REQUESTS).unlink()
    study.run(REQUESTS)
    assert shown(study) == first
    assert inferlab("measurements", "--results", study.folder)[1].count("is not used") == 2


def test_what_is_stored_has_timings_and_only_what_is_named_is_removed(tmp_path, port):
    with running(port, 0.002):
        (study := loads(tmp_path / "study", port)).run(REQUESTS)
        first = shown(study)
        study.run(*FORCED)
        loads(study.folder, port, requests=5).run(REQUESTS)
        loads(study.folder, port).run(REQUESTS)
    of_five, repeat, oldest = (each.folder.name for each in study.stored())
    command = ("measurements", "--results", study.folder)
    lines = inferlab(*command)[1].splitlines()
    assert lines[2].split()[:2] == [of_five, "measure_generation"] and "loads.requests=5" in lines[2]
    assert repeat in lines[3] and "in use at results/concurrency/" in lines[3]

    with pytest.raises(ValueError, match=r"No stored measurement has the id \.\."):
        inferlab(*command, "remove", repeat, "..")
    assert len(study.stored()) == 3 and "The next run replaces" in inferlab(*command, "remove", repeat)[1]
    study.run(REQUESTS)
    assert shown(study) == first and [each.folder.name for each in study.stored()] == [of_five, oldest]


@pytest.mark.parametrize("name", ["mon <b>.csv", "{a} <results> [x].csv"])
def test_a_files_name_is_no_syntax(tmp_path, name):
    study = study_of(tmp_path / "study", replay={"cells": {"monday": {"trace": name}}})
    (study.folder / name).write_text("arrival_s,prompt_tokens,output_tokens\n0,9,2\n1,7,3\n")
    study.run("results/replay/monday/trace.parquet")
    assert table(study, "replay/monday/trace")["prompt_tokens"].tolist() == [9, 7]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("python", "send", "number"),
    [
        (INFERLAB_RUN, os.kill, signal.SIGTERM),
        (INFERLAB_RUN, os.killpg, signal.SIGTERM),
        (INFERLAB_RUN, os.killpg, signal.SIGINT),
        (INFERLAB_RUN, os.kill, signal.SIGKILL),
        (("-m", "snakemake", "--cores", "1"), os.kill, signal.SIGTERM),
        (("-m", "snakemake", "--cores", "1"), os.killpg, signal.SIGTERM),
    ],
    ids=["run", "run's group", "run, Ctrl-C", "run, killed", "snakemake", "snakemake's group"],
)
def test_a_signal_ends_everything_that_a_run_started_and_the_next_run_starts(tmp_path, python, send, number):
    def configure(rate_per_s):
        generation = {"levels": [1], "rates_per_s": [rate_per_s], "requests": 4, "output_tokens": 2}
        concurrency = {"server": "mine", "generation": generation}
        return study_of(tmp_path / "study", servers={"mine": entry(0.002)}, concurrency=concurrency)

    # A shell ignores Ctrl-C in what it starts in the background, which this test may be.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    run = (study := configure(0.001)).start(REQUESTS, python=python)
    signal.signal(signal.SIGINT, earlier)
    wait_for(lambda: FIRST_LOAD_DONE in journalled(study), run)
    started = psutil.Process(run.pid).children(recursive=True)
    assert any("batching_server" in " ".join(each.cmdline()) for each in started)
    send(run.pid, number)
    output = run.communicate(timeout=25)[0]
    psutil.wait_procs([each for each in started if not has_ended(each)], timeout=10)
    assert run.returncode and all(map(has_ended, started))
    assert python != INFERLAB_RUN or "Traceback" not in output
    configure(50).run(REQUESTS)
