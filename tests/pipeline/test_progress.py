import sys
import time

from inferlab.pipeline import run
from inferlab.pipeline.progress import Announced, Progress
from inferlab.records.events import JOBS_FOLLOWED, split_event
from inferlab.records.journal import progress

SWEEP = Announced("generate_answers", ["today"], "Answers.", "not measured yet", True)


class Sweep:
    """One job, on a clock that the test moves."""

    def __init__(self):
        self.now_s = 0
        self.progress = Progress([SWEEP], 3, lambda: self.now_s)
        self.progress.start(1, SWEEP.rule, SWEEP.names)

    def status(self, now_s, done=None, total=138):
        self.now_s = now_s
        if done is not None:
            self.progress.advance(7, "Sampling", done, total)
        return self.progress.status()


def test_a_job_without_progress_of_its_own_shows_its_time_and_no_estimate():
    assert Sweep().status(23 * 60) == (
        "[23 min 0 s] 0 of 3 jobs done. Running generate_answers (today) for 23 min 0 s."
    )


def test_the_estimate_for_23_minutes_of_work_counts_down_from_its_pace():
    sweep = Sweep()
    said = {10 * done: sweep.status(10 * done, done) for done in range(139)}
    assert "left" not in said[0] + said[10] + said[20] + said[1380]
    assert said[60].endswith("Sampling: 6 of 138, about 22 min left in this phase.")
    assert "about 11 min left" in said[720] and "about 40 s left" in said[1340]
    assert sum("about 40 s" in each for each in said.values()) == 1


def test_an_estimate_that_is_overtaken_or_stalls_is_withdrawn():
    for total, withdrawn_at_s in ((5, 51), (138, 71)):
        sweep = Sweep()
        said = [sweep.status(10 * done, done, total) for done in range(5)]
        assert "left" in said[-1] and "left" in sweep.status(withdrawn_at_s - 2)
        assert sweep.status(withdrawn_at_s).endswith(f"Sampling: 4 of {total}.")


def test_what_a_resumed_job_skips_is_no_pace():
    sweep = Sweep()
    said = [sweep.status(now_s, done) for now_s, done in ((0, 0), (2, 100), (62, 101), (122, 102))]
    assert "about 36 min left" in said[-1]


def test_each_round_of_a_sweep_starts_without_an_estimate():
    sweep = Sweep()
    for done in range(5):
        sweep.status(10 * done, done)
    sweep.progress.end_phase(7, "Sampling")
    assert sweep.status(50, 0, 64).endswith("for 50 s. Sampling, round 2: 0 of 64.")


def test_a_jobs_loop_reports_to_the_run_that_follows_it(monkeypatch, capsys):
    monkeypatch.setenv(JOBS_FOLLOWED, "1")
    for item in progress(range(3), "Sampling"):
        time.sleep(2.1 * (item == 1))
    events = [split_event(line)[1:] for line in capsys.readouterr().err.splitlines()]
    assert [(kind, content[1:]) for kind, content in events][-2:] == [
        ("advanced", ["Sampling", 2, 3]),
        ("phase ended", ["Sampling"]),
    ]


def test_a_silent_job_is_shown_to_be_alive(monkeypatch, capsys):
    monkeypatch.setattr(run, "SHORTEST_SILENCE_S", 0.5)
    monkeypatch.setattr(run, "handle_signals", lambda handler: None)
    job = (
        "import time; from inferlab.records.events import announce; "
        f"announce('plan', [{list(SWEEP)}]); announce('started', [1, 'generate_answers', ['today']]); time.sleep(3)"
    )
    assert run._follow([sys.executable, "-c", job], run._Follower()) == (0, None)
    assert "Running generate_answers (today) for" in capsys.readouterr().out
