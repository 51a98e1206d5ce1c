"""What a vLLM server has drafted and accepted since it was started, from its Prometheus counters."""

from collections import Counter

from inferlab.client.identity import GENERATED
from inferlab.client.metrics import samples, total
from inferlab.errors import InputError
from inferlab.records.tables import Row

LEAST_DRAFTS = 100
BY_POSITION = "vllm:spec_decode_num_accepted_tokens_per_pos_total"
LONGEST_DRAFT = 1000


def accepted_by_position(metrics: str) -> Counter[int]:
    accepted = Counter[int]()
    for sample in samples(metrics, BY_POSITION):
        position = sample.labels.get("position", "")
        if position.isdecimal() and int(position) < LONGEST_DRAFT:
            accepted[int(position)] += round(sample.value)
    return accepted


def acceptance_counts(metrics: str, url: str) -> Row:
    """Summed over its engines. A draft that was cut short counts as rejected where it ended."""
    drafts, accepted = total(metrics, "vllm:spec_decode_num_drafts_total"), accepted_by_position(metrics)
    if drafts is None or not accepted:
        raise InputError(
            f"{url} has no counters of accepted drafts at /metrics. They come from vLLM with "
            "--speculative-config and without --disable-log-stats. Otherwise state alpha."
        )
    if drafts < LEAST_DRAFTS:
        raise InputError(
            f"{url} has verified {drafts:.0f} drafts since it was started, and α needs at least {LEAST_DRAFTS}. "
            "Send it your own traffic first."
        )
    by_position = [accepted[position] for position in range(max(accepted) + 1)]
    # Each step gives one token more than it accepts, and a request's first token had no draft.
    steps = (total(metrics, *GENERATED) or 0) - sum(by_position)
    steps -= total(metrics, "vllm:time_to_first_token_seconds_count") or 0
    return {
        "k": len(by_position),
        "drafting_pct": 100 * drafts / max(steps, drafts),
        "judged": [drafts, *by_position[:-1]],
        "accepted": by_position,
    }
