"""Other costs that give the measured requests nearly the same times: each as high and as low as it can go."""

import numpy as np

from inferlab.studies.calibration.regression import RIDGE, TERMS, Regression, solve

HALVINGS = 12
PIN = 1e3
# Even a mixture of experts reads a good part of its weights for one token.
LEAST_STEP_SHARE = 0.2


def _with_one_fixed(costs: np.ndarray, term: int, value: float, first: Regression) -> np.ndarray:
    """The others make up for it as well as they can, and otherwise stay."""
    holds = np.diag(np.where(np.arange(len(costs)) == term, PIN, 3 * RIDGE) / first.most)
    wanted = np.where(np.arange(len(costs)) == term, value, costs)
    rows = np.vstack([first.sensitivity, holds])
    return solve(rows, np.append(first.sensitivity @ costs, holds @ wanted), first.most)


def _farthest(costs: np.ndarray, term: int, end: float, first: Regression, tolerance: float) -> np.ndarray:
    near, far, found = costs[term], end, costs
    for halving in range(HALVINGS):
        value = (near + far) / 2 if halving else far
        trial = _with_one_fixed(costs, term, value, first)
        is_possible = trial[TERMS["step"]] >= LEAST_STEP_SHARE * costs[TERMS["step"]]
        if not is_possible or np.linalg.norm(first.sensitivity @ (trial - costs)) > tolerance:
            far = value
        elif not halving:
            return trial
        else:
            near, found = value, trial
    return found


def alternatives_of(costs: np.ndarray, first: Regression, tolerance: float, drift: float) -> list[np.ndarray]:
    """`tolerance` is the relative change in times that would go unseen. `drift` is that of the server's speed."""
    found = [costs * (1 + drift), costs / (1 + drift)]
    for term, (cost, most) in enumerate(zip(costs, first.most, strict=True)):
        if cost < most:
            found.append(_farthest(costs, term, most, first, tolerance))
        if cost > 0:
            found.append(_farthest(costs, term, 0.0, first, tolerance))
    return found
