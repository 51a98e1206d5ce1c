"""A window of a very large trace, and a refusal: python tests/benchmarks/large_trace.py FOLDER [ROWS]

The trace is made up, in the layout of Azure's of 2024, at 50 requests per second.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

MILLION = 10**6
READ = """
import resource, sys, time
start = time.perf_counter()
from inferlab.scenario.traffic import Traffic
from inferlab.scenario.trace import prepare_trace
try:
    found = f"{len(prepare_trace(sys.argv[1], Traffic(window_s=sys.argv[2:] or None)))} requests"
except ValueError as error:
    found = error
print(f"{time.perf_counter() - start:.1f} s, {resource.getrusage(0).ru_maxrss / 1024:.0f} MiB: {found}")
"""


def write(path, rows):
    rng, options = (
        np.random.default_rng(0),
        pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"),
    )
    with open(path, "wb") as file:
        file.write(b"TIMESTAMP,ContextTokens,GeneratedTokens\n")
        for start in range(0, rows, MILLION // 10):
            places = np.arange(start, min(rows, start + MILLION // 10))
            moments = pa.array(1_715_000_000 * MILLION + 20_000 * places, pa.timestamp("us")).cast(
                pa.string()
            )
            dates = pc.binary_join_element_wise(moments, "+00:00", "")
            lengths = {name: rng.integers(1, 4000, len(places)) for name in ("prompt", "output")}
            pyarrow.csv.write_csv(pa.table({"date": dates} | lengths), file, options)


if __name__ == "__main__":
    path, rows = Path(sys.argv[1], "large.csv"), int(sys.argv[2]) if sys.argv[2:] else 30 * MILLION
    write(path, rows)
    for window in ([str(rows // 50 - 900), str(rows // 50 - 300)], []):
        subprocess.run([sys.executable, "-c", READ, path, *window], check=True)
    write(path, 5 * MILLION + 1)
    subprocess.run([sys.executable, "-c", READ, path], check=True)
    path.unlink()
