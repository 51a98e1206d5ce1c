import re

import pytest

from inferlab.workflow_root import WORKFLOW_ROOT


@pytest.mark.slow
def test_the_worked_example_draws_cost_against_latency(catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (example,) = re.findall(r"```python\n(.*?)```", (WORKFLOW_ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(example, names := {})
    options, runs = names["options"], dict(zip(names["sizes"], names["runs"], strict=True))
    fewer, planned, more = (runs[size] for size in (min(runs), names["option"].replicas, max(runs)))
    assert options["cost_per_hour"].is_monotonic_increasing and (options["p99_ttft_s"] <= 2).all()
    assert not fewer.sustained and planned.sustained and more.sustained
    assert (tmp_path / "cost-against-latency.png").stat().st_size > 10_000
