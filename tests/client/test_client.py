import asyncio
import itertools
import os
import subprocess
import sys
import time

import psutil
import pytest
from pydantic import ValidationError

import scripted_server
from inferlab.client.client import Ask, Client
from inferlab.client.dialects import cache_fields, sampling_fields
from inferlab.client.launch import connect, free_port
from inferlab.client.load import Load
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from scripted_server import Script, against

ASK = Ask([{"role": "user", "content": "hi"}], 3)
LAUNCH = [sys.executable, scripted_server.__file__, "{port}"]


@pytest.mark.parametrize("field", ["content", "reasoning", "reasoning_content"])
def test_the_first_token_is_the_first_chunk_with_text(field):
    reply = against(Script(ttft_s=0.05, field=field), lambda client: client.send(ASK))
    assert (reply.failure, reply.text + reply.reasoning, reply.output_tokens) == (None, " word" * 3, 3)
    assert reply.first_at - reply.sent_at >= 0.05 and len(reply.gaps_s) == 2


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        *((status, f"http_{status}") for status in (400, 401, 429, 503)),
        ("stall", "stall"),
        ("pings", "stall"),
        ("closed", "cut"),
        ("reset", "cut"),
        ("error event", "server_error"),
        ("aborted", "server_error"),
        ("bad json", "malformed"),
        ("wrong shape", "malformed"),
    ],
)
def test_a_fault_is_a_recorded_failure_and_is_not_retried(fault, failure):
    script = Script(faults=[fault])
    reply = against(script, lambda client: client.send(ASK), stall_s=0.5, timeout_s=1)
    assert (reply.failure, len(script.bodies)) == (failure, 1) and reply.message


def test_an_error_whose_fields_lie_at_the_top_of_its_event_keeps_its_message():
    reply = against(Script(faults=["flat error"]), lambda client: client.send(ASK))
    assert (reply.failure, reply.message, reply.status) == ("server_error", "the KV cache is full", 500)


def test_missing_logprobs_are_a_failure():
    ask = ASK._replace(stream=False, top_logprobs=5)
    assert against(Script(faults=["no logprobs"]), lambda client: client.send(ask)).failure == "no_logprobs"


def test_a_refused_connection_ends_in_one_message():
    async def insist():
        async with Client(Server(url=f"http://127.0.0.1:{free_port()}/v1", model="m")) as client:
            await client.insist(ASK)

    with pytest.raises(InputError, match="failed with connection"):
        asyncio.run(insist())


def test_passing_faults_are_retried():
    script = Script(faults=[429, 503, "closed", "error event"])
    assert against(script, lambda client: client.insist(ASK)).text == " word" * 3 and len(script.bodies) == 5


@pytest.mark.parametrize("fault", [400, 401, "400 event"])
def test_a_refusal_is_never_retried_and_never_shows_the_key(fault, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    script = Script(faults=[fault])
    with pytest.raises(InputError) as raised:
        against(script, lambda client: client.insist(ASK), api_key_env="MY_KEY")
    assert len(script.bodies) == 1 and script.authorization == "Bearer sk-secret"
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://me:pw@127.0.0.1/v1"},
        {"url": "http://127.0.0.1/v1?key=1"},
        {"launch": ["server", "--api-key=1"]},
    ],
)
def test_keys_are_kept_out_of_the_settings(settings):
    with pytest.raises(ValidationError, match="keep keys out"):
        Server(model="m", **settings)


def test_every_sampling_field_is_stated():
    plain = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0}
    cuts = plain | {"top_k": -1, "min_p": 0}
    assert sampling_fields("ollama", SamplerSettings()) == plain
    assert sampling_fields("vllm", SamplerSettings()) == cuts | {"repetition_penalty": 1}
    assert (
        sampling_fields("llama.cpp", SamplerSettings()).items()
        > (cuts | {"repeat_penalty": 1, "dry_multiplier": 0}).items()
    )
    assert cache_fields("llama.cpp") == {"cache_prompt": False} and cache_fields("vllm") != cache_fields(
        "vllm"
    )


@pytest.mark.parametrize(
    ("flavor", "setting"),
    [
        ("vllm", {"dry_multiplier": 1}),
        ("sglang", {"order": "llama.cpp"}),
        ("ollama", {"min_p": 0.1}),
        ("openai", {"top_k": 5}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(flavor, setting):
    with pytest.raises(InputError, match=f"would ignore {next(iter(setting))}"):
        sampling_fields(flavor, SamplerSettings(**setting))


@pytest.mark.parametrize("level", [3, 512])
def test_the_level_is_truly_in_flight(level):
    script = Script(gather=level)
    timed = against(script, lambda client: Load(client, lambda _: ASK, level + 9, "").at_concurrency(level))
    assert script.most_in_flight == level and not any(each.reply.failure for each in timed)


def test_an_open_load_keeps_its_schedule_whatever_the_server_does():
    script, arrivals = Script(gather=3), [0, 0.05, 0.1]
    timed = against(script, lambda client: Load(client, lambda _: ASK, 3, "").at_times(arrivals))
    assert [each.arrival_s for each in timed] == pytest.approx(arrivals)
    assert timed[0].reply.first_at - timed[0].due_at > 0.09


def test_a_dead_server_does_not_cost_a_timeout_for_every_request():
    script = Script(faults=itertools.chain([None], itertools.repeat("stall")))
    timed = against(
        script, lambda client: Load(client, lambda _: ASK, 1000, "").at_concurrency(1), stall_s=0.4
    )
    assert [each.reply.failure for each in timed] == [None] + ["stall"] * 3 + ["not_sent"] * 996


def test_a_launched_server_is_stopped_when_the_job_fails(tmp_path):
    started = []

    async def job():
        async with connect(Server(model="m", launch=LAUNCH), tmp_path / "log") as client:
            assert (await client.send(ASK)).failure is None
            started.extend(psutil.Process().children())
            raise KeyError

    before = psutil.Process().children()
    with pytest.raises(KeyError):
        asyncio.run(job())
    assert len(started) == len(before) + 2 and psutil.Process().children() == before


def test_a_launched_server_is_stopped_when_the_job_is_killed(tmp_path):
    job = (
        "import sys, pathlib; from inferlab.client.launch import _process_group\n"
        "with _process_group([sys.executable, '-c', 'import time; time.sleep(60)'], pathlib.Path('log')) as server:\n"
        "    print(server.pid, flush=True); server.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", job], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        os.kill(process.pid, 9)

    def is_alive():
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while is_alive() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "cannot be started"),
        ([sys.executable, "-c", "exit(3)"], "exited with status 3"),
        ([sys.executable, "-c", "import time; time.sleep(60)"], "not ready within"),
    ],
)
def test_a_server_that_does_not_start_gets_a_message(tmp_path, command, message):
    async def job():
        async with connect(Server(model="m", launch=command, startup_s=2), tmp_path / "log"):
            pass

    with pytest.raises(InputError, match=message):
        asyncio.run(job())
