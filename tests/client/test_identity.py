"""What a server says of itself, which decides whether a stored measurement is of this server."""

import asyncio

import pytest
from aiohttp import web

from inferlab.client.identity import Activity, Identity, activity, identify
from inferlab.client.metrics import total
from inferlab.errors import InputError
from scripted_server import Script, against

METRICS = r"""# HELP vllm:generation_tokens_total Number of generation tokens processed.
# TYPE vllm:generation_tokens_total counter
vllm:generation_tokens_total{engine="0",model_name="a \"b\"} 7"} 1.5e+03
vllm:generation_tokens_total{engine="1",model_name="m"} 20.0 1700000000000
vllm:generation_tokens_total_other 99
vllm:generation_tokens_total{engine="2" oops
vllm:num_requests_running{engine="0"} 2.0
vllm:num_requests_running{engine="1"} NaN
vllm:num_requests_waiting 3
vllm:cache_config_info{block_size="16",cache_dtype="auto",num_gpu_blocks="27000",swap_space="4"} 1.0
"""
PAGES = {"/v1/models": '{"data": [{"id": "m"}]}', "/version": '{"version": "0.16.0"}', "/metrics": METRICS}
FACTS = {"id": "m", "version": "0.16.0", "block_size": "16", "num_gpu_blocks": "27000", "cache_dtype": "auto"}


class Busy(Script):
    """One page has the faults, in turn."""

    def __init__(self, path="", faults=()):
        super().__init__(faults=faults)
        self.path = path

    def application(self):
        app = web.Application()
        app.add_routes([web.get(path, self._page) for path in PAGES])
        return app

    async def _page(self, request):
        fault = next(self.faults, None) if request.path == self.path else None
        if fault == "stall":
            await asyncio.sleep(60)
        if fault == "reset":
            request.transport.abort()
        return web.Response(text=PAGES[request.path], status=fault if isinstance(fault, int) else 200)


def facts(script, **settings):
    return against(script, identify, flavor="vllm", stall_s=1, **settings).facts


def test_metrics_are_summed_over_engines_and_a_bad_line_loses_no_other():
    assert against(Busy(), activity) == Activity(in_flight=5, generated_tokens=1520)


@pytest.mark.parametrize(
    "page", ["", "<html>\n<p>up 1</p>", '{"up": 1}', "up", "up{", "up{a=}", "up{,,} 1", "up is 1"]
)
def test_a_page_that_is_not_prometheus_text_has_no_metrics(page):
    assert total(page, "up") is None


@pytest.mark.parametrize("path", PAGES)
@pytest.mark.parametrize("faults", [[503, 500, 429], ["stall"], ["reset", "reset"]], ids=str)
@pytest.mark.slow
def test_a_busy_server_is_asked_again(path, faults):
    assert facts(Busy(path, faults)) == FACTS


@pytest.mark.parametrize("status", [502, 524])
def test_a_page_that_keeps_failing_ends_the_job_unless_it_is_omitted(status):
    with pytest.raises(
        InputError, match=rf"/metrics page \(http_{status}.*add /metrics to the server's `omit`"
    ):
        facts(Busy("/metrics", [status] * 99))
    assert facts(Busy("/metrics", [status] * 99), omit=["/metrics"]) == {"id": "m", "version": "0.16.0"}


@pytest.mark.parametrize("status", [401, 403, 404, 501])
def test_a_page_that_the_server_lacks_gives_no_facts(status):
    assert facts(Busy("/metrics", [status])) == {"id": "m", "version": "0.16.0"}


def test_a_small_number_in_a_header_leaves_the_facts_whole(monkeypatch):
    monkeypatch.setenv("PRIORITY", "16")
    assert facts(Busy(), headers={"X-Priority": "${PRIORITY}", "X-Model": "m"}) == FACTS


@pytest.mark.parametrize(("name", "kind"), [("num_gpu_blocks", str), ("max_total_num_tokens", int)])
def test_the_key_follows_the_caches_size_but_not_its_jitter(name, kind):
    def key(size, **changes):
        return Identity(FACTS | {name: kind(size)} | changes).key_facts()

    assert key(27_000) == key(27_043) == key(26_810)
    assert key(27_000) not in (key(21_000), key(33_000), key(27_000, cache_dtype="fp8"))


def test_ollamas_key_does_not_depend_on_its_other_models():
    among_others = {"version": "0.24.0", "digest": "0a1b", "quantization": "F16"}
    alone = among_others | {"id": "m:latest", "owned_by": "library"}
    assert Identity(alone).key_facts() == Identity(among_others).key_facts() == among_others


def test_a_cache_is_as_many_tokens_as_vllm_says_and_that_changes_no_servers_key():
    hybrid = Identity(FACTS | {"kv_cache_size_tokens": "108000"})
    assert (Identity(FACTS).cache_tokens(), hybrid.cache_tokens()) == (16 * 27000, 108000)
    assert hybrid.key_facts() == Identity(FACTS).key_facts()
