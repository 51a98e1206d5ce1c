"""HTTP_PROXY, HTTPS_PROXY and NO_PROXY. Every server and proxy here is a mock on loopback."""

import asyncio
import base64
import sys

import pytest

import scripted_server
from inferlab.client.client import Ask, Client
from inferlab.client.launch import connect, free_port
from inferlab.client.proxy import proxy_for
from inferlab.client.settings import Server
from inferlab.errors import InputError
from scripted_server import Telltale, against, serving

ASK = Ask([{"role": "user", "content": "hi"}], 3)
LOGIN = base64.b64encode(b"carol:p@ss-w0rd").decode()


def through(proxy, monkeypatch, variable, work, login="", **settings):
    """Nothing listens at the server's own address."""

    async def run():
        async with serving(proxy) as host:
            monkeypatch.setenv(variable, f"http://{login}{host}")
            async with Client(
                Server(url=f"http://127.0.0.1:{free_port()}/v1", model="m", **settings)
            ) as client:
                return await work(client)

    return asyncio.run(run())


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy"])
def test_requests_and_pages_go_through_the_proxy(monkeypatch, variable):
    async def work(client):
        return (await client.send(ASK)).text, (await client.models())[0], bool(await client.page("/version"))

    assert through(Telltale(lambda body: False), monkeypatch, variable, work) == (" word" * 3, 200, True)


def test_the_proxys_login_is_sent_and_is_in_no_message(monkeypatch):
    proxy = Telltale()
    with pytest.raises(InputError, match=r"through the proxy 127\.0\.0\.1.*Basic \[key\]") as raised:
        through(proxy, monkeypatch, "HTTP_PROXY", lambda client: client.insist(ASK), "carol:p%40ss-w0rd@")
    assert proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {LOGIN}"
    assert not any(each in str(raised.value) for each in ("carol", "w0rd", LOGIN))


def test_a_tunnel_is_asked_for_without_the_servers_keys(monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    heard = []

    async def refuse(reader, writer):
        heard.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 407 Wrong password p@ss-w0rd\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def run():
        async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
            monkeypatch.setenv(
                "HTTPS_PROXY", f"carol:p%40ss-w0rd@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            )
            url, headers = f"https://127.0.0.1:{free_port()}/hunter3/v1", {"X-Key": "hunter4"}
            async with Client(Server(url=url, model="m", api_key_env="MY_KEY", headers=headers)) as client:
                await client.insist(ASK)

    with pytest.raises(InputError, match=r"Wrong password \[key\]\. Check the proxy's login"):
        asyncio.run(run())
    (request,) = heard
    assert request.startswith("CONNECT 127.0.0.1:") and LOGIN in request and "hunter" not in request


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_direct"),
    [
        ("http://llm.corp.test/v1", "", False),
        ("https://llm.corp.test/v1", "", True),
        ("http://llm.corp.test/v1", "other.test, CORP.test", True),
        ("http://llm.corp.test/v1", ".corp.test", True),
        ("http://llm.corp.test/v1", "*.corp.test", True),
        ("http://llm.notcorp.test/v1", "corp.test", False),
        ("http://llm.corp.test/v1", "localhost,*", True),
        ("http://llm.corp.test:8000/v1", "llm.corp.test:8000", True),
        ("http://llm.corp.test:8001/v1", "llm.corp.test:8000", False),
        ("http://127.0.0.2/v1", "127.0.0.0/8", True),
        ("http://127.0.0.2/v1", "127.0.0.1", False),
        ("http://[::1]:8000/v1", "::1", True),
    ],
)
@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
def test_no_proxy_exempts_hosts_domains_and_networks(monkeypatch, variable, url, no_proxy, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv(variable, no_proxy)
    assert proxy_for(url) == (None if is_direct else "http://127.0.0.1:3128")


@pytest.mark.parametrize(
    "proxy", ["socks5://me:hunter2@127.0.0.1:1080", "http://me:hunter2/x@127.0.0.1:3128"]
)
def test_a_proxy_that_cannot_be_used_is_refused_and_not_echoed(monkeypatch, proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy)
    with pytest.raises(InputError, match="HTTP_PROXY must look like") as raised:
        proxy_for("http://127.0.0.1/v1")
    assert "hunter2" not in str(raised.value)


def test_a_launched_server_is_reached_directly(monkeypatch, tmp_path):
    proxy, launch = Telltale(), [sys.executable, scripted_server.__file__, "{port}"]

    async def run():
        async with serving(proxy) as host:
            monkeypatch.setenv("HTTP_PROXY", f"http://{host}")
            async with connect(Server(model="m", launch=launch), tmp_path / "log") as client:
                return await client.send(ASK)

    assert asyncio.run(run()).text == " word" * 3 and not proxy.requests


def test_netrc_is_not_read(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    script = Telltale()
    against(script, lambda client: client.send(ASK))
    through(script, monkeypatch, "HTTP_PROXY", lambda client: client.send(ASK))
    assert [[name for name in each.headers if "Authorization" in name] for each in script.requests] == [
        [],
        [],
    ]
