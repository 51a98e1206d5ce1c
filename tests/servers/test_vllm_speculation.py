"""vLLM's own code parses the flags that the report prints, and writes the counters that are read as acceptance.

Its CPU build refuses to speculate, so no server is started.
"""

import json
import subprocess
from pathlib import Path

import pytest

from inferlab.client.acceptance import acceptance_counts
from inferlab.client.drafts import Counters, Drafts
from inferlab.serving.engines import VLLM
from inferlab.serving.launch import Drafting
from real_servers import CACHE, VLLM_ENVIRONMENT, needs

pytestmark = needs("vllm")


def test_the_flags_and_counters_of_ngram_lookup(tmp_path):
    accepted = [0] * 50 + [1] * 30 + [2] * 20
    script, metrics = Path(__file__).with_name("vllm_counters.py"), tmp_path / "metrics"
    command = [
        CACHE / "vllm/bin/python",
        script,
        metrics,
        json.dumps(accepted),
        *VLLM.speculation_flags(Drafting("ngram", 2, None)),
    ]
    subprocess.run(["env", *VLLM_ENVIRONMENT, *command], check=True)
    counts = acceptance_counts(metrics.read_text(), "the server")
    assert (counts["k"], counts["judged"], counts["accepted"]) == (2, [100, 50], [50, 20])
    assert counts["drafting_pct"] == pytest.approx(100)
    assert Counters("# a server that has just started", metrics.read_text()).drafts(170) == Drafts(
        70, 200, 150, 100
    )
