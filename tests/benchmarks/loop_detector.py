"""The loop detector's false alarms on files that hold no loop, and its time against an answer's length.

python tests/benchmarks/loop_detector.py [FOLDER ...]
"""

import random
import re
import sys
import sysconfig
import time
from pathlib import Path

from inferlab.studies.sampling.loops import find_loop

KINDS = {
    "source code": (".py", ".c", ".h", ".cpp", ".js", ".sh"),
    "docs": (".md", ".rst"),
    "JSON": (".json",),
    "CSV": (".csv",),
    "YAML and HTML": (".yaml", ".yml", ".html"),
}
TABLE = re.compile(r"(?:^\|.*\n){6,}", re.MULTILINE)
MOST_FILES, CUTS = 300, 3


def texts_of(paths, suffixes, draw):
    paths = [path for path in paths if path.suffix in suffixes and 1500 < path.stat().st_size < 10**7]
    return [path.read_text(errors="replace") for path in draw.sample(paths, min(MOST_FILES, len(paths)))]


def false_alarms(texts, draw):
    """Each piece is a text's beginning, cut at 500 to 16,000 characters as though by a token limit."""
    pieces = [
        text[: draw.randint(min(500, len(text) // 2), min(16_000, len(text)))]
        for text in texts
        for _ in range(CUTS)
    ]
    cut, whole = (sum(bool(find_loop(piece, was_cut)) for piece in pieces) for was_cut in (True, False))
    return f"{len(pieces)} pieces, {cut} flagged as cut answers and {whole} as finished ones"


def milliseconds(text):
    start = time.process_time()
    for _ in range(3):
        find_loop(text, True)
    return 1000 * (time.process_time() - start) / 3


def main(folders):
    draw = random.Random(0)
    paths = sorted(path for folder in folders for path in Path(folder).rglob("*.*") if path.is_file())
    texts = {kind: texts_of(paths, suffixes, draw) for kind, suffixes in KINDS.items()}
    texts["Markdown tables"] = [table for text in texts["docs"] for table in TABLE.findall(text)]
    for kind, some in texts.items():
        print(f"{kind}: {false_alarms(some, draw)}")
    for kind, text in {
        "docs": "".join(texts["docs"]),
        "source code": "".join(texts["source code"]),
        "an exact loop": "Wait, let me check that again. " * 40_000,
        "a varying loop": "".join(f"Wait, maybe it is {draw.randrange(10**6)}. No. " for _ in range(40_000)),
        "one character": "!" * 10**6,
    }.items():
        pieces = [text[:length] for length in (10**3, 10**5, 10**6)]
        times = [f"{milliseconds(piece):.1f} ms for {len(piece):,}" for piece in pieces]
        print(f"{kind}: {', '.join(times)} characters")


if __name__ == "__main__":
    main(sys.argv[1:] or [sysconfig.get_path("purelib")])
