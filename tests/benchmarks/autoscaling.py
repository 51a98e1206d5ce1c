"""How much a tuned autoscaler saves on traffic that it never saw, and how long tuning takes.

python tests/benchmarks/autoscaling.py six_hours | day
"""

import json
import resource
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import inferlab
from days import hill, traffic, worst_hour_pct

ASKED = {
    "model": "Qwen/Qwen3-32B-FP8",
    "gpus": {"h100_sxm": {}},
    "objectives": {"ttft_s": 2, "tpot_s": 0.06},
}
CASES = {"six_hours": (hill(4, 36), 6), "day": (hill(2.3, 20.9), 24)}


def main(case):
    rate_at, hours = CASES[case]

    def drawn(seed):
        return traffic(rate_at, hours, seed, prompts=(300, 1501), outputs=(40, 301))

    trace, start = drawn(0), time.perf_counter()
    option = inferlab.plan(**ASKED, trace=trace, autoscale={"cold_start_s": 180}).iloc[0]
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{len(trace):,} requests: {time.perf_counter() - start:.0f} s, {peak_mib:.0f} MiB at most")
    print(option["autoscale"], option.filter(regex="^(fixed|saving|quick|doubling)").to_string(), sep="\n")
    config = json.loads(option["config"])
    keywords = config["timings"]["h100_sxm"] | config["replay"]["cells"]["h100_sxm"]
    for seed in (101, 102, 103):
        run = inferlab.replay(trace=drawn(seed), **keywords)
        print(
            f"seed {seed}: {run.gpu_hours:.1f} GPU-hours, {run.gpu_hours / option['fixed_gpu_hours']:.2f} of the",
            f"fixed fleet's; {worst_hour_pct(run, 2, 0.06):.1f}% within the limits in the worst hour",
        )


if __name__ == "__main__":
    main(sys.argv[1])
