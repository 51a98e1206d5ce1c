"""What a server says that it drafted and accepted: llama.cpp in each response, vLLM and SGLang at /metrics."""

from collections.abc import Sequence
from typing import NamedTuple

from inferlab.client.acceptance import accepted_by_position
from inferlab.client.identity import GENERATED
from inferlab.client.metrics import samples, total
from inferlab.client.reply import Reply

VLLM_ROUNDS, VLLM_DRAFTED, VLLM_ACCEPTED = (
    f"vllm:spec_decode_num_{name}_total" for name in ("drafts", "draft_tokens", "accepted_tokens")
)
SGLANG_ROUNDS = ("sglang:spec_verify_calls_total", "sglang_spec_verify_calls_total")
SGLANG_VERIFIED = ("sglang:spec_num_draft_tokens", "sglang_spec_num_draft_tokens")
NEARLY_ALL = 0.98


class Drafts(NamedTuple):
    """Each is None where the server does not tell."""

    accepted: float | None = None
    drafted: float | None = None
    judged: float | None = None
    """Drafted tokens whose predecessors in their draft were all accepted."""
    rounds: float | None = None
    """Steps in which a request had a draft verified."""


def drafts_in_replies(replies: Sequence[Reply]) -> Drafts | None:
    told = [reply.draft_tokens for reply in replies if reply.draft_tokens]
    if len(told) < len(replies):
        return None
    return Drafts(sum(accepted for accepted, _ in told), sum(drafted for _, drafted in told))


class Counters(NamedTuple):
    """The /metrics page before and after a load. They count all of the server's clients."""

    before: str
    after: str

    def _growth(self, *names: str) -> float | None:
        """A counter with labels is absent until it first grows, and a page that was not read is empty."""
        if (after := total(self.after, *names)) is None or not self.before:
            return None
        growth = after - (total(self.before, *names) or 0)
        return growth if growth >= 0 else None

    def generated_tokens(self) -> float | None:
        return self._growth(*GENERATED)

    def _of_vllm(self) -> Drafts:
        accepted, drafted, rounds = map(self._growth, (VLLM_ACCEPTED, VLLM_DRAFTED, VLLM_ROUNDS))
        earlier, by_position = accepted_by_position(self.before), accepted_by_position(self.after)
        last = max(by_position, default=0)
        # A short draft that stood whole cannot be told from a rejected one.
        if (
            accepted is None
            or not rounds
            or not by_position
            or (drafted or 0) < NEARLY_ALL * rounds * (last + 1)
        ):
            return Drafts(accepted, drafted, None, rounds)
        return Drafts(accepted, drafted, rounds + accepted - (by_position[last] - earlier[last]), rounds)

    def drafts(self, decoded_tokens: int) -> Drafts:
        """`decoded_tokens` are the load's output tokens, less each request's first."""
        if (rounds := self._growth(*SGLANG_ROUNDS)) is None:
            return self._of_vllm()
        # Every step is a verification, and yields one token more than it accepts. One verified token is no draft.
        verified = max((each.value for each in samples(self.after, *SGLANG_VERIFIED)), default=0)
        accepted = max(0, decoded_tokens - rounds) if rounds else 0
        return Drafts(accepted, rounds * (verified - 1) if verified else None, None, rounds)
