"""What is sent beside the prompt, and where a key can and cannot go."""

import asyncio
import json
import sys

import pytest
from aiohttp import web
from pydantic import ValidationError

import scripted_server
from inferlab.client.client import Ask, Client
from inferlab.client.identity import identify
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.engine.settings import SamplerSettings
from inferlab.errors import InputError
from inferlab.pipeline.config import load_config
from scripted_server import Script, against, delta

ASK = Ask([{"role": "user", "content": "hi"}], 3, fixed_length=True)
KEY = "sk-0123456789abcdefghij"


class Picky(Script):
    def __init__(self, refused, message):
        super().__init__()
        self.refused, self.message = refused, message

    async def _answer(self, request):
        self.headers = request.headers
        if self.refused in await request.json():
            return web.json_response({"error": {"message": self.message}}, status=400)
        return await super()._answer(request)


class Verbatim(Script):
    def __init__(self, body, content_type="text/event-stream"):
        super().__init__()
        self.body, self.content_type = body, content_type

    def application(self):
        app = super().application()
        app.add_routes([web.post("/api/chat", self._answer), web.get("/get_server_info", self._info)])
        return app

    async def _info(self, request):
        return web.json_response(
            {"version": "1.0", "api_key": "another key", "dtype": KEY, "max_running_requests": 48}
        )

    async def _answer(self, request):
        self.path, self.bodies = request.path, [await request.json()]
        return web.Response(body=self.body, content_type=self.content_type)


@pytest.mark.parametrize(
    ("refused", "message", "settings"),
    [
        ("max_tokens", "Use 'max_completion_tokens' instead.", {}),
        ("max_tokens", "no", {"max_tokens_field": "max_completion_tokens"}),
        ("ignore_eos", "Unknown field: ignore_eos", {}),
        ("ignore_eos", "no", {"omit": ["ignore_eos"]}),
    ],
)
def test_a_server_that_refuses_a_field_runs_without_it(refused, message, settings):
    reply = against(Picky(refused, message), lambda client: client.insist(ASK), flavor="vllm", **settings)
    assert reply.output_tokens == 3


def test_a_refusal_that_names_no_field_says_what_to_do():
    with pytest.raises(InputError, match=r"it broke.*`omit`"):
        against(Picky("seed", "it broke"), lambda client: client.insist(ASK))


def test_fields_and_headers_are_added_and_left_out(monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    script, thinking = Picky("cache_salt", ""), {"chat_template_kwargs": {"enable_thinking": False}}
    settings = {
        "extra_body": thinking,
        "headers": {"X-Key": "Token ${GATEWAY_KEY}"},
        "omit": ["cache_salt", "User-Agent"],
    }

    async def send(client):
        await client.insist(ASK)
        return client.defeats_cache, client.scrubbed(f"bad {KEY}")

    assert against(script, send, flavor="vllm", **settings) == (False, "bad [key]")
    assert script.bodies[0].items() >= thinking.items()
    assert script.headers["X-Key"] == f"Token {KEY}" and "User-Agent" not in script.headers


@pytest.mark.parametrize(
    "settings",
    [{"extra_body": {"temperature": 0}}, {"extra_body": {"options": {"top_k": 3}}}, {"omit": ["max_tokens"]}],
)
def test_what_a_study_varies_cannot_be_overridden(settings):
    with pytest.raises(ValidationError, match="cannot"):
        Server(url="http://127.0.0.1/v1", model="m", **settings)


@pytest.mark.parametrize(
    "ending",
    [
        b'error: {"code": 500, "message": "out of memory"}\n\n',
        b"error: out of memory\n\n",
        b'event: error\ndata: {"message": "out of memory"}\n\n',
    ],
)
def test_an_error_in_the_stream_keeps_its_message(ending):
    reply = against(Verbatim(delta(content="a") + ending), lambda client: client.send(ASK))
    assert (reply.failure, reply.message) == ("server_error", "out of memory")


def test_ollama_is_sent_its_sampler_on_its_own_route():
    lines = [
        {"message": {"role": "assistant", "content": "", "thinking": "hm"}, "done": False},
        {"message": {"role": "assistant", "content": "yes"}, "done": False},
        {
            "message": {"role": "assistant", "content": ""},
            "done": True,
            "done_reason": "stop",
            "eval_count": 3,
        },
    ]
    script = Verbatim("\n".join(map(json.dumps, lines)).encode(), "application/x-ndjson")
    ask = Ask(ASK.messages, 3, SamplerSettings(min_p=0.1))
    reply = against(
        script, lambda client: client.insist(ask), flavor="ollama", extra_body={"options": {"num_ctx": 9}}
    )
    assert (script.path, reply.reasoning, reply.text, reply.output_tokens) == ("/api/chat", "hm", "yes", 3)
    stated = {"min_p": 0.1, "top_k": 0, "repeat_penalty": 1, "num_predict": 3, "num_ctx": 9}
    assert script.bodies[0]["options"].items() >= stated.items()


def test_shipped_samplers_that_a_flavor_lacks_are_skipped_and_a_users_own_are_not():
    def samplers(**sampling):
        servers = {"s": {"url": "http://127.0.0.1/v1", "model": "m", "flavor": "vllm"}}
        return load_config({"servers": servers, "sampling": {"server": "s"} | sampling}).samplers()

    assert len(samplers()) == 7 and "dry" not in samplers()
    assert samplers(settings={"a": {}, "dry": {"dry_multiplier": 2}}) == ["a", "dry"]


@pytest.mark.parametrize(
    "settings",
    [
        {"launch": ["sh", "-c", "vllm serve m --api-key hunter2 --port {port}"]},
        {"launch": ["sh", "-c", "HF_TOKEN=hunter2 vllm serve m"]},
        {"launch": ["bash", "-c", "serve --API_KEY='hunter2'"]},
        {"launch": ["env", "VLLM_API_KEY=hunter2", "vllm"]},
        {"launch": ["serve", "--config", '{"api_key": "hunter2"}']},
        {"launch": ["serve", "https://me:hunter2@example.com/model"]},
        {"url": f"http://127.0.0.1/{KEY}/v1"},
        {"extra_body": {"auth": {"api_key": "hunter2"}}},
        {"extra_body": {"user": "Bearer hunter2"}},
        {"launch": ["sh", "-c", 'serve --api-key "${MY_KEY:-hunter2}"']},
        {"launch": ["serve", "--master-key", "hunter2"]},
        {"extra_body": {"subscription_key": "hunter2"}},
        {"model": KEY},
        {"api_key_env": "hf_" + "a" * 34},
    ],
)
def test_a_key_is_refused_wherever_it_is_typed_and_is_not_echoed(settings):
    with pytest.raises(InputError, match="keep keys out") as raised:
        load_config({"servers": {"s": {"url": "http://127.0.0.1/v1", "model": "m"} | settings}})
    assert "hunter2" not in str(raised.value) and KEY not in str(raised.value)


@pytest.mark.parametrize(
    "launch",
    [
        ["sh", "-c", 'vllm serve m --api-key "$MY_KEY" --max-num-batched-tokens 256 --tokenizer t'],
        ["llama-server", "--api-key-file", "keys.txt", "--special-token", "x"],
        ["env", "TOKENIZERS_PARALLELISM=false", "serve", "--key", "tls.pem"],
        ["docker", "run", "-v", "/etc/passwd:/etc/passwd:ro", "docker://vllm:v0.16@sha256:0a"],
        ["sh", "-c", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1 vllm serve m"],
    ],
)
def test_a_command_that_only_names_a_key_is_taken(launch):
    assert Server(model="m", launch=launch).launch == launch


def test_a_headers_value_is_never_stamped_and_the_key_is_found_by_its_value(monkeypatch):
    server = Server(url="http://127.0.0.1/v1", model="m", headers={"X-Team": "hunter2"})
    assert "hunter2" not in json.dumps(server.stamped())
    assert server.stamped() != server.model_copy(update={"headers": {"X-Team": "other"}}).stamped()
    monkeypatch.setenv("MY_KEY", "no-shape-that-is-known")
    with pytest.raises(InputError, match="also typed"):
        Client(Server(model="m", api_key_env="MY_KEY", launch=["serve", "no-shape-that-is-known"]))


@pytest.mark.parametrize(("key", "stored"), [("test", "the latest test"), (KEY, "the latest [key]")])
def test_an_answer_is_stored_as_it_came_unless_it_gives_the_key_away(monkeypatch, key, stored):
    monkeypatch.setenv("MY_KEY", key)
    script = Verbatim(delta("stop", content=f"the latest {key}"))
    assert against(script, lambda client: client.send(ASK), api_key_env="MY_KEY").text == stored


def test_no_key_reaches_a_servers_identity_or_its_log(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    identity = against(Verbatim(b""), identify, flavor="sglang", api_key_env="MY_KEY")
    assert identity.facts == {
        "id": "scripted",
        "version": "1.0",
        "dtype": "[key]",
        "max_running_requests": 48,
    }

    async def start():
        command = f'echo "arguments: $MY_KEY"; exec "{sys.executable}" "{scripted_server.__file__}" {{port}}'
        async with connect(
            Server(model="m", api_key_env="MY_KEY", launch=["sh", "-c", command]), tmp_path / "log"
        ):
            pass

    asyncio.run(start())
    assert (tmp_path / "log").read_text() == "arguments: [key]\n"
