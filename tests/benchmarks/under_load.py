"""The speculation job, and its prediction: python tests/benchmarks/under_load.py FOLDER [--checkout CHECKOUT]

SmolLM2-135M drafts on two threads, for 16 of the shipped prompts. The studies stay in FOLDER.

- With a checkout, `inferlab run` is timed on the job `speculation` there and here, from nothing to the report.
- The loads are then predicted again, with the acceptance of 16 other prompts in place of their own.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import yaml

from inferlab.records.tables import read_table
from inferlab.studies.speculative.predict_loads import predict_loads
from inferlab.workflow_root import WORKFLOW_ROOT

OTHER_PROMPTS = Path(__file__).with_name("other_prompts.jsonl")
LOAD = ["concurrency", "method", "k"]


def timed_job(checkout, folder, settings, *targets):
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "workflow")}
    inferlab = [sys.executable, "-c", "from inferlab.cli import main; main()"]
    subprocess.run([*inferlab, "init", folder, "--job", "speculation"], env=environment, check=True)
    config = yaml.safe_load((path := folder / "config/config.yaml").read_text())
    config |= {"threads": 2, "speculative": config["speculative"] | settings}
    path.write_text(yaml.safe_dump(config | ({"studies": ["replay"]} if targets else {})))
    start = time.perf_counter()
    subprocess.run([*inferlab, "run", *targets], cwd=folder, env=environment, check=True)
    return time.perf_counter() - start


def table(folder, name):
    return read_table(folder / f"results/speculative/{name}.parquet")


def held_out_errors(own, other):
    """Each prompt keeps its own lengths, and takes the acceptance of one of the other prompts."""
    lengths, counts = table(own, "runs")[["prompt_id", "prompt_tokens"]], table(other, "by_request")
    ids = dict(zip(counts["prompt_id"].unique(), lengths["prompt_id"].unique(), strict=True))
    tables = [table(own, name) for name in ("load_work", "load_costs", "agreement")]
    predicted = pd.DataFrame(
        predict_loads(lengths, *tables, counts.assign(prompt_id=counts["prompt_id"].map(ids)))
    )
    measured = table(own, "under_load").set_index(LOAD)
    errors = 100 * (predicted.set_index(LOAD)["predicted_speedup"] / measured["measured_speedup"] - 1)
    shown = measured.filter(regex="^(measured_speedup.*|identical|recommended|prediction_error_pct)$")
    return shown.assign(held_out_error_pct=errors)


def main(options):
    settings = {"target": f"HuggingFaceTB/SmolLM2-{options.target}-Instruct"} | yaml.safe_load(
        options.settings
    )
    now, other = options.folder / "now", options.folder / "other"
    now_s = timed_job(WORKFLOW_ROOT, now, settings)
    before_s = options.checkout and timed_job(options.checkout, options.folder / "before", settings)
    prompts = {"prompts": str(OTHER_PROMPTS.resolve())}
    timed_job(WORKFLOW_ROOT, other, settings | prompts, "results/speculative/by_request.parquet")
    errors = held_out_errors(now, other)
    print(errors.round(2).to_string())
    print(errors.filter(like="error_pct").abs().agg(["mean", "max"]).round(1))
    print(
        f"The job took {now_s:.0f} s", f"against {before_s:.0f} s: {now_s / before_s:.2f}" if before_s else ""
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkout", type=Path)
    parser.add_argument("--target", default="1.7B")
    parser.add_argument(
        "--settings", default="{}", help="in place of the job's, such as '{concurrency: [4, 8, 16]}'"
    )
    main(parser.parse_args())
