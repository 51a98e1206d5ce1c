"""The sweep on two llama.cpp servers: PYTHONPATH=tests python tests/benchmarks/speculating_server.py FOLDER

Both serve SmolLM2 in Q8_0 on two threads, and on one the 135M model drafts. The models and the study stay in
FOLDER, and --prepare only writes the models.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from gguf_model import write_gguf
from inferlab.pipeline.study_folder import create_study_folder
from inferlab.records.tables import read_table
from real_servers import PROGRAMS

FLAGS = "--host 127.0.0.1 --port {port} -np 8 -c 2048 -t 2 --metrics".split()
DRAFTING = "--spec-type draft-simple --spec-draft-n-max 3 --spec-draft-p-min 0".split()
SWEEP = {
    "server": "drafting",
    "plain_server": "plain",
    "prompts": "data/prompts/speculative_full.jsonl",
    "max_prompts": 8,
    "concurrency": [1, 4, 8],
    "max_new_tokens": 24,
}


def quantized(folder, size):
    if not (path := folder / f"{size}.gguf").exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            whole = write_gguf(Path(scratch, "whole.gguf"), f"HuggingFaceTB/SmolLM2-{size}-Instruct")
            quantize, result = (
                Path(PROGRAMS["llama.cpp"]).with_name("llama-quantize"),
                Path(scratch, "q8.gguf"),
            )
            subprocess.run([quantize, whole, result, "Q8_0"], check=True, capture_output=True)
            result.rename(path)
    return str(path.resolve())


def main(options):
    options.folder.mkdir(parents=True, exist_ok=True)
    target, draft = (quantized(options.folder, size) for size in (options.target, "135M"))
    if options.prepare:
        return
    launch = [str(PROGRAMS["llama.cpp"]), "-m", target, *FLAGS]
    server = {"model": f"SmolLM2-{options.target}", "flavor": "llama.cpp"}
    servers = {
        "plain": server | {"launch": launch},
        "drafting": server | {"launch": [*launch, "-md", draft, *DRAFTING]},
    }
    config = {
        "studies": ["speculative"],
        "servers": servers,
        "speculative": SWEEP | yaml.safe_load(options.settings),
    }
    create_study_folder(study := options.folder / "study")
    (study / "config/config.yaml").write_text(yaml.safe_dump(config))
    subprocess.run(
        [sys.executable, "-c", "from inferlab.cli import main; main()", "run"], cwd=study, check=True
    )
    table = read_table(study / "results/speculative/server_speedups.parquet").set_index("concurrency")
    shown = "^(measured_speedup.*|tpot_speedup|recommended|tokens_per_step|accepted_pct|.*changed_pct)$"
    print(table.filter(regex=shown).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="360M")
    parser.add_argument(
        "--settings", default="{}", help="in place of the sweep's, such as '{concurrency: [1, 4]}'"
    )
    parser.add_argument("--prepare", action="store_true")
    main(parser.parse_args())
