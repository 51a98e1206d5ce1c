"""A real Prometheus scrapes a real vLLM, and the metrics' names are held against both engines' sources."""

import asyncio
import json
import re

import pytest

from fitted_metrics import fetched
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.client.words import Prompts
from inferlab.prometheus.names import COUNTERS, FACTS, GAUGES, HISTOGRAMS
from inferlab.studies.calibration.metrics.traffic import rebuilt_traffic
from inferlab.studies.calibration.metrics.windows import Windows
from manifests.scraped_pods import check_queries_and_drain
from real_prometheus import drawn, query, scraped_again, scraping, sent
from real_servers import CACHE, PROGRAMS, needs, vllm_entry

# Seconds, requests per second, and mean prompts and answers.
PHASES = [(20, 0.4, 48, 4), (20, 1.2, 40, 3), (20, 0.5, 64, 6)]


@pytest.mark.slow
@needs("vllm")
@needs("prometheus")
def test_the_rebuilt_traffic_and_the_autoscalers_queries_are_true_to_the_real_load(tmp_path):
    """One test, since starting vLLM takes longer than either part."""

    async def measured():
        async with connect(Server(**vllm_entry()), tmp_path / "vllm.log") as client:
            prompts = await Prompts.after_warm_up(client)
            with scraping(client.server.url, tmp_path) as url:
                await scraped_again(url)
                requests = await sent(client, prompts, drawn(PHASES, 0), "load")
                await scraped_again(url)
                (export := tmp_path / "export.json").write_text(
                    json.dumps(query(url, '{__name__=~"vllm:.*"}[1h]'))
                )
                histories = fetched(url, model="smollm2"), fetched(str(export))
            await check_queries_and_drain(client.server.url, tmp_path / "pods")
            return requests, *histories

    def rate_per_s(trace):
        return (len(trace) - 1) / (trace["arrival_s"].max() - trace["arrival_s"].min())

    requests, *histories = asyncio.run(measured())
    for history in histories:
        trace = rebuilt_traffic(Windows(history)).trace
        assert rate_per_s(trace) == pytest.approx(rate_per_s(requests), rel=0.05)
        for name in ("prompt_tokens", "output_tokens"):
            assert trace[name].mean() == pytest.approx(requests[name].mean(), rel=0.05)
        assert trace["arrival_s"].between(20, 40).mean() > 0.4
        assert history.scraped["kv_tokens"]


@pytest.mark.parametrize(
    ("engine", "source"),
    [
        pytest.param(
            "vllm", CACHE / "vllm-source/source/vllm/v1/metrics/loggers.py", marks=needs("vllm-source")
        ),
        pytest.param(
            "sglang",
            PROGRAMS["sglang-source"] / "observability/metrics_collector.py",
            marks=needs("sglang-source"),
        ),
    ],
)
def test_each_metric_has_its_newest_name_in_the_engines_source(engine, source):
    declared = set(re.findall(rf'"({engine}:\w+)"', source.read_text()))
    for names in (COUNTERS | GAUGES | FACTS | HISTOGRAMS).values():
        for name in names.of(f"{engine}:")[:1]:
            assert declared & {name, re.sub("_(total|sum|count|bucket)$", "", name)}, name
