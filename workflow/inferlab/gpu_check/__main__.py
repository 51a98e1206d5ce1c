"""Check inferlab's GPU path on this machine, within ten minutes and with no downloads."""

import argparse
import re
import sys
from pathlib import Path

from inferlab.errors import InputError


def _device(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", text.lower()):
        raise argparse.ArgumentTypeError("expected cuda, cuda:N or cpu")
    return text.lower()


def main() -> int:
    parser = argparse.ArgumentParser("python -m inferlab.gpu_check", description=__doc__)
    parser.add_argument(
        "--device", type=_device, default="cuda", help="cuda, cuda:N or cpu. By default cuda."
    )
    parser.add_argument(
        "--dtype", type=str.lower, default="auto", choices=["auto", "bfloat16", "float16", "float32"]
    )
    parser.add_argument(
        "--output", type=Path, default=Path("gpu-check.json"), help="The file for a bug report."
    )
    options = parser.parse_args()
    from inferlab.gpu_check.run import gpu_check  # it imports torch, which --help need not wait for

    try:
        return 0 if gpu_check(options.device, options.dtype, options.output) else 1
    except (InputError, OSError) as error:
        print(f"inferlab: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
