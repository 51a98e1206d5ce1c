"""An entry of `timings` is one of five kinds, and a mistake in it gets one message."""

import json
import subprocess
import sys

import pytest

from inferlab.errors import InputError
from inferlab.pipeline.config import load_config
from inferlab.pipeline.lookup import Lookup
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import canonical_json
from inferlab.scenario.deployment import Deployment
from inferlab.studies.calibration.server_tasks import confirm_peak, probe_server
from inferlab.tasks.timings import scenario_tables
from inferlab.timings.catalog.entry import CatalogSource
from inferlab.timings.learned.entry import LogSource, ServerSource
from inferlab.timings.learned.prometheus import PrometheusSource
from inferlab.timings.operators.entry import FileSource

HOSTING = {"model": "m", "gpu": "h100_sxm", "tensor_parallel": 2, "weights": "fp8", "kv_cache": "fp8"}


def config_of(entry):
    return load_config({"timings": {"x": entry}})


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ({"path": "p", "gpu": "h100_sxm", "tp": 2, "block_size": 16, "peak_tflop_per_s": 9}, FileSource),
        ({"path": "p", "gpu": "a10g", "device_memory_gib": 24}, FileSource),
        ({"gpu": "h100_sxm", "model": "m", "weights": "FP8", "path": None, "tp": None}, CatalogSource),
        ({"server": "embedded", "probe_s": 9, "kv_blocks": 5, "speculates": True} | HOSTING, ServerSource),
        ({"log": "l", "loads": ["a"], "shared_prefix_tokens": 0, "gate_error_pct": 3} | HOSTING, LogSource),
        ({"prometheus": "http://p:9090", "model": "m"}, PrometheusSource),
        ({"prometheus": "a.json", "start": "2026-03-02", "range": "1d12h"} | HOSTING, PrometheusSource),
    ],
)
def test_the_key_that_was_written_tells_the_kind(entry, kind):
    source = config_of(entry).timings["x"]
    assert type(source) is kind
    assert config_of(source.model_dump()).timings["x"] == source


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "x: give a path, a server, a log, or else a gpu and a model; for metrics, give prometheus"),
        (
            {"gpu": "h100_sxm"},
            "x: give a path, a server, a log, or else a gpu and a model; for metrics, give prometheus",
        ),
        ("h100_sxm", "x: expected a mapping"),
        ({"pth": "p"}, "x.pth: unknown setting"),
        ({"server": "embedded", "log": "l"}, "x: give a server or a log, not both"),
        ({"path": "p", "tp": 0}, "x.tp.0: Input should be greater than or equal to 1"),
        (
            {"log": "l", "probe_s": 9},
            "x: probe_s is for a latency model from a server, and this one is from a log",
        ),
        (
            {"path": "p", "weights": "fp8"},
            "x: weights is for a latency model from the catalog, a server, a log or Prometheus",
        ),
        ({"gpu": "h100_sxm", "model": "m", "tp": 1}, "x: tp is for a latency model from a path"),
        ({"gpu": "h101", "model": "m"}, "x: The GPU h101 is not known"),
        ({"path": "p", "gpu": "h101"}, "x: The GPU h101 is not known"),
        ({"log": "l", "gpu": "h101", "model": "m"}, "x: The GPU h101 is not known"),
        ({"log": "l", "gpu": "h100_sxm"}, "x: gpu is used to work out the size of the KV cache"),
        ({"log": "l", "prometheus": "p"}, "x: give a log or Prometheus, not both"),
        ({"log": "l", "selector": {"a": "b"}}, "x: selector is for a latency model from Prometheus"),
        ({"prometheus": "p", "selector": 'a="b"} or up{'}, "x.selector: selector must look like"),
        ({"prometheus": "p", "selector": {"a}": "b"}}, "x.selector: selector must look like"),
        ({"prometheus": "p", "selector": 'a=~"("'}, "x.selector: selector has a value that cannot be read"),
        ({"prometheus": "p", "range": "a week"}, "x.range: String should match"),
        ({"prometheus": "p", "start": "2026-03-02", "end": "2026-03-01"}, "x: start must be before end"),
        ({"server": "mine"}, "x.server: there is no server mine"),
    ],
)
def test_a_mistake_gets_one_line_with_its_path(entry, message):
    with pytest.raises(InputError) as error:
        config_of(entry)
    _, line = str(error.value).splitlines()
    assert line.startswith(f"  timings.{message}")


def test_describing_the_servers_gpu_repeats_no_measurement():
    def asked(entry):
        config = config_of({"server": "embedded", "model": "m"} | entry)
        tasks = probe_server(config, {"timings": "x"}), confirm_peak(config, {"search": "x"})
        lookups = [
            Lookup("", each.spec, each.measuring, each.tables, {}, [], None, FileMemo()) for each in tasks
        ]
        return [(json.loads(canonical_json(each.spec)), each.deciding_inputs()) for each in lookups]

    assert asked({}) == asked(HOSTING | {"speculates": True})
    spec, inputs = asked({})[1]
    assert not [path for path in inputs if "sizing" in path]
    assert spec["fitting"] == dict.fromkeys(
        ["max_num_seqs", "max_num_batched_tokens", "kv_blocks", "shared_prefix_tokens", "gate_error_pct"]
    )


def test_the_model_is_sized_whenever_it_is_known_and_a_cache_depends_on_it():
    timings = {
        "files": {"path": "p", "model": "m"},
        "named": {"log": "l", "model": "org/m"},
        "selected": {"log": "l", "model": "m"},
        "served": {"prometheus": "p", "model": "org/m"},
        "hosted": {"prometheus": "p", "model": "org/m", "gpu": "h100_sxm"},
        "bare": {"log": "l"},
    }
    config = load_config({"device": "cpu", "timings": timings})

    def sized(deployment):
        names = ["local", *timings]
        return [name for name in names if "timed_sizing" in scenario_tables(config, name, deployment)]

    assert sized(Deployment()) == ["local", "files", "named", "hosted"]
    assert sized(Deployment(kv_blocks=9)) == []


def test_reading_a_config_imports_no_pandas():
    program = "import sys, inferlab.pipeline.config; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
