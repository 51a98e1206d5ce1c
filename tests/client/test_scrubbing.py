"""Whatever a header, a URL or a launch command holds, a server's echo of it is not kept."""

import asyncio
import html
import json
import re
import sys
from urllib.parse import quote, quote_plus

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

import scripted_server
from inferlab.client.client import Ask, Client
from inferlab.client.identity import identify
from inferlab.client.launch import connect
from inferlab.client.scrubber import Scrubber
from inferlab.client.settings import Server
from inferlab.errors import InputError
from scripted_server import Script, Telltale, against, delta, serving

ASK = Ask([{"role": "user", "content": "hi"}], 3)
KEY = "Zq7vK2mXw9Lp4RtB8nYc"
SPELLINGS = {
    "plain": str,
    "upper case": str.upper,
    "JSON": lambda text: json.dumps(text)[1:-1],
    "JSON in JSON": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "PHP's JSON": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    ".NET's JSON": lambda text: re.sub(r"[^\w]", lambda found: f"\\u{ord(found[0]):04X}", text),
    "repr": lambda text: repr(text)[1:-1],
    "URL": lambda text: quote(text, safe=""),
    "URL in URL": lambda text: quote(quote(text, safe="")),
    "query": quote_plus,
    "HTML": html.escape,
}


class Saying(Script):
    def __init__(self, said, status=429):
        super().__init__()
        self.said, self.status = said, status

    async def _answer(self, request):
        body = delta("stop", content=self.said) if self.status == 200 else self.said.encode()
        return web.Response(body=body, status=self.status, content_type="text/event-stream")


def message(said, **settings):
    return against(Saying(said), lambda client: client.send(ASK), **settings).message


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("secret", [KEY, "a/b+c=", "p\"w\\d&<'x y", "x9!", "p%41s", "grüße-9"])
def test_a_secret_is_found_however_it_is_escaped(secret, spell):
    if spell is str.upper and not secret.isascii():
        secret = secret.encode("ascii", "ignore").decode()
    assert Scrubber([secret]).scrubbed(f"bad: {spell(secret)}, sorry") == "bad: [key], sorry"


@given(st.text(), st.text())
def test_a_key_is_found_among_any_text_and_other_text_is_left_alone(before, after):
    scrubbed = Scrubber([KEY]).scrubbed
    assert scrubbed(before) == before and KEY[:8] not in scrubbed(before + KEY + after)


@pytest.mark.parametrize("piece", [KEY[:8], KEY[:-1], KEY[-9:], KEY[5:15]])
def test_a_key_that_the_server_cut_short_is_found(piece):
    assert Scrubber([KEY]).scrubbed(f"bad ...{piece}...") == "bad ...[key]..."


def test_a_key_is_scrubbed_before_a_message_is_cut(monkeypatch):
    monkeypatch.setenv("K", KEY)
    assert message("." * 295 + KEY, headers={"X-Auth": "token=${K}"}) == "." * 295 + "[key]"


@pytest.mark.parametrize(
    ("header", "said", "kept"),
    [
        ("token=${A}", f"no {KEY}", "no [key]"),
        ("token=${B}", "token%3Dk3y; k3y is no k3yboard", "token%3D[key]; [key] is no k3yboard"),
        ("id=${B};sig=${A};v=2", f"{KEY} of k3y", "[key] of [key]"),
        ("t${B}", "no tk3y", "no [key]"),
        ("hunter2", "no hunter2", "no [key]"),
        ("Token w0rd", "no w0rd", "no [key]"),
        ("session=abc123xyz; theme=dark", "no session abc123xyz", "no session [key]"),
    ],
)
def test_every_part_of_a_header_is_scrubbed(monkeypatch, header, said, kept):
    monkeypatch.setenv("A", KEY)
    monkeypatch.setenv("B", "k3y")
    assert message(said, headers={"X-Auth": header}) == kept


@pytest.mark.parametrize(
    ("secret", "said", "kept"),
    [
        (KEY, KEY, "[key]"),
        (KEY, KEY[:13], "[key]"),
        ("hunter2", "hunter2", "[key]"),
        ("search", "search", "search"),
    ],
)
def test_an_answer_loses_any_secret_that_is_no_ordinary_word(monkeypatch, secret, said, kept):
    monkeypatch.setenv("K", secret)
    reply = against(Saying(f"a {said}", 200), lambda client: client.send(ASK), headers={"X-Auth": "t=${K}"})
    assert reply.text == f"a {kept}"


def test_a_secret_in_a_fields_name_does_not_stop_the_client_from_adapting():
    class Picky(Script):
        async def _answer(self, request):
            if "max_tokens" in await request.json():
                return web.Response(text="Use max_completion_tokens.", status=400)
            return await super()._answer(request)

    assert against(Picky(), lambda client: client.insist(ASK), headers={"X-Tier": "max"}).output_tokens == 3


@pytest.mark.parametrize("path", [f"/{KEY}/v1", "/${K}/v1", "/bot${K}/v1/", f"/team/t={KEY}"])
def test_a_key_in_the_path_is_sent_and_is_in_no_stamp_identity_or_message(monkeypatch, path):
    monkeypatch.setenv("K", KEY)

    async def all_that_is_kept(client):
        with pytest.raises(InputError, match="http_429") as raised:
            await client.insist(ASK)
        return [str(raised.value), client.server.stamped(), (await identify(client)).facts]

    kept = json.dumps(against(script := Telltale(), all_that_is_kept, path=path))
    assert all(KEY in request.path for request in script.requests if request.method == "POST")
    assert KEY[:8] not in kept and kept.count("[key]") >= 2


def test_only_an_unusual_path_is_hashed():
    def shown(url):
        return Server(url=url, model="m").stamped()["url"]

    for url in ("http://127.0.0.1:8000/v1", "https://h.test/openai/v1/", "https://h.test/${K}/v1", "${URL}"):
        assert shown(url) == url
    assert re.fullmatch(r"https://h\.test:8443/\[path-\w{8}\]", shown("https://h.test:8443/blue/v1"))
    assert (
        shown("https://h.test/blue/v1") == shown("https://h.test/blue/v1/") != shown("https://h.test/red/v1")
    )


def test_every_setting_is_stamped():
    assert Server(url="http://127.0.0.1/v1", model="m").stamped().keys() == Server.model_fields.keys()


@pytest.mark.parametrize(
    ("url", "value"), [("${U}", "http://{host}/{key}/v1"), ("http://${U}/v1", "{host}/{key}")]
)
def test_a_variable_may_hold_the_host_too(monkeypatch, url, value):
    async def send():
        async with serving(Telltale()) as host:
            monkeypatch.setenv("U", value.format(host=host, key=KEY))
            async with Client(Server(url=url, model="m")) as client:
                return client.server.is_local(), await client.send(ASK)

    is_local, reply = asyncio.run(send())
    assert is_local and reply.failure == "http_429" and KEY[:8] not in reply.message


@pytest.mark.parametrize("value", [None, KEY, f"http://me:{KEY}@h.test/v1", f"http://h.test:{KEY}/v1"])
def test_a_variable_that_gives_no_url_is_refused_and_not_echoed(monkeypatch, value):
    if value:
        monkeypatch.setenv("THE_URL", value)
    with pytest.raises(InputError, match="server's url") as raised:
        Client(Server(url="${THE_URL}", model="m"))
    assert KEY not in str(raised.value) and not raised.value.__context__


def logged(tmp_path, command, then=f'exec "{sys.executable}" "{scripted_server.__file__}" {{port}}'):
    async def start():
        async with connect(
            Server(model="org/m", launch=["sh", "-c", f"{command}; {then}"]), tmp_path / "log"
        ):
            pass

    asyncio.run(start())
    return (tmp_path / "log").read_text()


@pytest.mark.parametrize("use", ["$HUB", "${HUB}", "${UNSET:-$HUB}", "$(printenv HUB)"])
@pytest.mark.parametrize("value", [KEY, "k3y"])
@pytest.mark.slow
def test_a_variable_of_the_launch_command_is_not_in_the_log(monkeypatch, tmp_path, use, value):
    monkeypatch.setenv("HUB", value)
    assert logged(tmp_path, f'echo "got {use}." >&2') == "got [key].\n"


def test_a_key_that_only_a_script_names_is_not_in_the_log(monkeypatch, tmp_path):
    monkeypatch.setenv("HUB_TOKEN", KEY)
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:9")
    (tmp_path / "start.sh").write_text("echo $HUB_TOKEN $HTTPS_PROXY")
    assert logged(tmp_path, f". {tmp_path}/start.sh") == "[key] http://[key]:[key]@127.0.0.1:9\n"


def test_harmless_variables_stay_in_the_log(monkeypatch, tmp_path):
    harmless = {
        "PORT": "8000",
        "HOME": "/home/me",
        "WEIGHTS": str(tmp_path),
        "MODEL": "a/b",
        "MAX_TOKENS": "64",
    }
    for name, value in (harmless | {"ADMIN_PIN": "4711"}).items():
        monkeypatch.setenv(name, value)
    log = logged(tmp_path, "echo $PORT $HOME $WEIGHTS $MODEL $MAX_TOKENS $ADMIN_PIN")
    assert log.split() == [*harmless.values(), "[key]"]


def test_the_last_words_of_a_server_that_does_not_start_are_in_its_log(monkeypatch, tmp_path):
    monkeypatch.setenv("HUB", KEY)
    with pytest.raises(InputError, match="exited with status 3"):
        logged(tmp_path, 'seq 20000; printf "\\377 bad $HUB"', "exit 3")
    assert (tmp_path / "log").read_text().endswith("20000\n\ufffd bad [key]")
