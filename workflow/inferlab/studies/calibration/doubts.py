"""What is to be said against a fit, beside its validation. Each is a clause."""

import pandas as pd

from inferlab.formats.request_logs import FAILED, NOT_GENERATED, has_whole_seconds
from inferlab.timings.settings import ServerLimits

NOTABLE_FAILURES = 0.01
ASSUMPTIONS = {"max_num_seqs": "sequence cap", "max_num_batched_tokens": "token budget"}


def limit_doubts(
    limits: ServerLimits, usual: ServerLimits, known: dict[str, int]
) -> tuple[list[str], list[str]]:
    """The limits that are assumed, and all that is said of those that were not known."""
    assumed, doubts = [], []
    for name, words in ASSUMPTIONS.items():
        value = getattr(limits, name)
        if name not in known and value == getattr(usual, name):
            assumed.append(name)
            doubts.append(
                f"the requests do not show the {words}, so {value} is assumed unless {name} states it"
            )
        elif name not in known:
            doubts.append(f"the {words} of {value} is the one that fits best, and {name} can state it")
    if "max_num_seqs" not in {*known, *assumed}:
        doubts.append("that many requests at once may be a client's or a gateway's cap, and not the server's")
    if limits.kv_tokens and "kv_tokens" not in known:
        doubts.append(
            f"the KV cache of {limits.kv_tokens} tokens is the one that fits best, and kv_blocks can state it"
        )
    if limits.shared_prefix_tokens and "shared_prefix_tokens" not in known:
        doubts.append(
            f"the cached prefix of {limits.shared_prefix_tokens} tokens is the shortest that fits, and "
            "shared_prefix_tokens can state it"
        )
    return assumed, doubts


def log_doubts(log: pd.DataFrame) -> list[str]:
    doubts = []
    asked = log["left_out"][log["left_out"] != NOT_GENERATED]
    if (failed := (asked == FAILED).mean()) >= NOTABLE_FAILURES:
        doubts.append(
            f"{failed:.0%} of the log's requests failed and are replayed as traffic too, since the real demand was "
            f"{1 / (1 - failed):.2f} times what was served; a request that was retried counts each time"
        )
    if has_whole_seconds(log):
        doubts.append(
            "the log's arrivals are in whole seconds and were spread at random, which blurs what load costs"
        )
    return doubts
