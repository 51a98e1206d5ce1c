"""Whether requests ran on one server.

There, all that decode get a token in each step. So an answer that begins after another and ends before it cannot
have more tokens. Between replicas it can, whenever the other's replica is the busier.
"""

from typing import NamedTuple

import pandas as pd

from inferlab.studies.calibration.stretches import timed

NEIGHBOURS, LEAST_OVERLAP = 24, 0.8
SLACK_TOKENS, SLACK_SHARE = 2, 0.02
# A server that preempts, or a few rows with wrong counts, break the rule too.
LEAST_CASES, LEAST_SHARE = 5, 0.04


class Nested(NamedTuple):
    pairs: int
    """Of answers of which one takes up most of the other's time."""
    overtaking: int
    """Those in which it has more tokens."""

    def share(self) -> float:
        return self.overtaking / max(self.pairs, 1)

    def shows_several_servers(self) -> bool:
        return self.overtaking >= LEAST_CASES and self.share() >= LEAST_SHARE


def nested_answers(requests: pd.DataFrame) -> Nested:
    own = timed(requests[~requests["is_context"]]).sort_values("first_s")
    first_s, ended_s, tokens = (own[name].to_numpy() for name in ("first_s", "ended_s", "output_tokens"))
    pairs = overtaking = 0
    for later in range(1, min(NEIGHBOURS, len(own))):
        outer, inner = slice(None, -later), slice(later, None)
        is_nested = ended_s[inner] <= ended_s[outer]
        is_nested &= (ended_s - first_s)[inner] > LEAST_OVERLAP * (ended_s - first_s)[outer]
        has_more = tokens[inner] > (1 + SLACK_SHARE) * tokens[outer] + SLACK_TOKENS
        pairs += int(is_nested.sum())
        overtaking += int((is_nested & has_more).sum())
    return Nested(pairs, overtaking)
