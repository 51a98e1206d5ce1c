"""What speculation gains, from its acceptance rate and its costs in plain steps."""

MOST_DRAFTED = 64


def expected_tokens(alpha: float, k: int) -> float:
    return float(sum(alpha**power for power in range(k + 1)))


def predicted_speedup(alpha: float, k: int, c: float, v: float = 1, drafting: float = 1) -> float:
    """E / (k·c + v). A proposer that drafts in only a share of its rounds takes plain steps in the rest."""
    return (drafting * expected_tokens(alpha, k) + 1 - drafting) / (drafting * (k * c + v) + 1 - drafting)
