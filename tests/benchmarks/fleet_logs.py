"""Peaks that are fitted to fleets' logs, against an independent simulated fleet and a measured one; and a long log.

python tests/benchmarks/fleet_logs.py peaks
python tests/benchmarks/fleet_logs.py a100 DATA
python tests/benchmarks/fleet_logs.py million
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from inferlab.formats.request_logs import read_log, trace_of_log
from inferlab.scenario.objectives import Objectives
from inferlab.search.capacity import find_capacity
from inferlab.search.uncertainty import widened_capacity
from logged_fleet import fleet_log, traffic, true_peak
from made_up_logs import fitted
from scenarios import scenario_of

REPLICAS = 6


def peak(timings, trace, objectives, **deployment):
    scenario = scenario_of(timings, trace, objectives, **deployment)
    if scenario.why_not():
        return None
    found = find_capacity(scenario, 2000 * scenario.deployment.replicas)
    return widened_capacity(found.rate_per_s, found.confirmation.scenario)


def peaks(folder):
    """Its seeds are not those of the tests. The limits are not stated."""
    truth, rows = true_peak(), []
    for seed, share in enumerate((0.2, 0.4, 0.6), 20):
        for routing in ("random", "round_robin", "least_loaded"):
            log = fleet_log(traffic(share * truth * REPLICAS, 3000, seed), REPLICAS, routing)
            for is_named in (True, False):
                (log if is_named else log.drop(columns="replica")).to_csv(folder / "log.csv", index=False)
                timings, fit = fitted(read_log(folder / "log.csv"), replicas=None if is_named else REPLICAS)
                found = peak(timings, traffic(10, 4000, 7), Objectives(ttft_s=1, tpot_s=0.05), replicas=1)
                errors = dict(
                    zip(
                        ("peak", "low", "high"),
                        (100 * (each / truth - 1) for each in found or ()),
                        strict=False,
                    )
                )
                rows.append(
                    {"load": share, "routing": routing, "named": is_named, "found": fit["routing"]} | errors
                )
    print(f"One replica's peak is {truth:.1f} requests per second. Errors in percent:")
    print(pd.DataFrame(rows).round(1).to_string())


def a100(folder, data):
    runs = pd.read_csv(Path(data, "measured/a100_routers_requests.csv")).rename(columns={"run": "load"})
    runs[runs["load"].isin(["naive-0.1", "naive-0.5", "naive-0.9"])].to_csv(
        path := folder / "log.csv", index=False
    )
    timings, fit = fitted(read_log(path), replicas=8)
    found = peak(timings, trace_of_log(path, None), Objectives(ttft_s={"p90": 5}, tpot_s=None))
    print(f"{fit['reason']}. Routing: {fit['routing']}. p90 TTFT passes 5 s at {found}; measured: 1.7.")


def million(folder):
    """Twenty thousand simulated requests, fifty times over. Each fit has a process of its own."""
    for replicas in (REPLICAS, 100):
        part = fleet_log(traffic(5 * replicas, 20_000, swing=0.5), replicas)
        period_s = part["arrival_s"].max() + 3
        log = pd.concat([part.assign(arrival_s=part["arrival_s"] + turn * period_s) for turn in range(50)])
        for name, table, stated in (("named", log, 0), ("unnamed", log.drop(columns="replica"), replicas)):
            table.to_csv(path := folder / f"{replicas} {name}.csv", index=False)
            subprocess.run([sys.executable, __file__, "timed_fit", path, str(stated)], check=True)


def timed_fit(_, path, replicas):
    began = time.perf_counter()
    timings, fit = fitted(read_log(path), replicas=int(replicas) or None)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{Path(path).stem}: {time.perf_counter() - began:.0f} s, {peak_mib:.0f} MiB; {fit['reason']}")
    print(peak(timings, traffic(10, 4000, 7), Objectives(ttft_s=1, tpot_s=0.05), replicas=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[sys.argv[1]](Path(scratch), *sys.argv[2:])
