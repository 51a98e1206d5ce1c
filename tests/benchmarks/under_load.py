"""Speculation under load against its prediction: python tests/benchmarks/under_load.py FOLDER [PROMPTS]

SmolLM2-135M drafts for the 1.7B model on two threads. The study stays in FOLDER.
"""

import json
import subprocess
import sys
from pathlib import Path

from inferlab.pipeline.study_folder import create_study_folder
from inferlab.records.tables import read_table

SETTINGS = {
    "target": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "methods": ["draft"],
    "k": [1, 2, 4],
    "concurrency": [1, 4, 8, 16],
    "max_prompts": 16,
    "max_new_tokens": 32,
}
TABLE = "results/speculative/under_load.parquet"


def main(folder, prompts=None):
    create_study_folder(folder)
    settings = SETTINGS | ({"prompts": str(Path(prompts).resolve())} if prompts else {})
    (folder / "loads.yaml").write_text(json.dumps({"threads": 2, "speculative": settings}))
    command = [sys.executable, "-m", "snakemake", "--cores", "1", TABLE, "--configfile", "loads.yaml"]
    subprocess.run(command, cwd=folder, check=True)
    table = read_table(folder / TABLE)
    shown = table.filter(
        regex="^(concurrency|k|identical|recommended|predicted_best|measured.*|tpot_speedup|.*error_pct)$"
    )
    print(shown.round(2).to_string())
    print(table.filter(like="error_pct").abs().agg(["mean", "max"]).round(1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
