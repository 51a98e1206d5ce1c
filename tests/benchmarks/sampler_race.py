"""The sweep's error rate and cost, on simulated answers: python tests/benchmarks/sampler_race.py race|checks RUNS"""

import sys

import numpy as np
from scipy import stats

from inferlab.studies.sampling.check_plan import (
    CHECKS_OF,
    COMPUTED_JSON,
    COMPUTED_RESULTS,
    OWN_PROSE,
    OWN_TOOLS,
    PoolSize,
)
from inferlab.studies.sampling.checks import Checks
from inferlab.studies.sampling.race import SIGNIFICANCE, Race, Runner, first_round
from inferlab.studies.sampling.settings import EMBEDDED_PAIRS, SERVER_PAIRS, CheckSettings

POOLS = (OWN_TOOLS, OWN_PROSE, COMPUTED_JSON, COMPUTED_RESULTS)
MARGIN = CheckSettings().margin_pct / 100


def drawn(rates, cells, rng, prompts=None):
    """With `prompts`, that many are asked again and again, and some are far more prone to loop than others."""
    risk = np.resize(rng.permutation(np.linspace(0, 2, prompts)), cells) if prompts else np.ones(cells)
    return (rng.random((len(rates), cells)) < np.outer(rates, risk)).astype(float)


def raced(loops, harshness):
    """The winner's place, and the answers that it took."""
    cells = loops.shape[1]
    counts = dict.fromkeys(range(len(loops)), first_round(cells))
    while True:
        runners = {each: Runner(loops[each, :count], harshness[each]) for each, count in counts.items()}
        race = Race(runners, cells)
        if not (due := race.next_round()):
            return race.winner(), sum(counts.values())
        counts |= due


def grid_finds_a_cure(loops, cures):
    """By one look at the full grid: an exact sign test, corrected for the number of settings."""
    wins, losses = ((loops[0] > loops[cures]).sum(1), (loops[0] < loops[cures]).sum(1))
    return (stats.binom.sf(wins - 1, wins + losses, 0.5) < SIGNIFICANCE / (len(loops) - 1)).any()


def false_winners(runs, cells, rng, prompts=None):
    return np.mean(
        [raced(drawn([0.3] * 8, cells, rng, prompts), range(8))[0] is not None for _ in range(runs)]
    )


def costs(rates, runs, cells, rng):
    """The race's power and mean answers, and the answers of the least grid with as much power."""
    cures = [place for place, rate in enumerate(rates) if rate < rates[0]]
    races = [raced(drawn(rates, cells, rng), rng.permutation(len(rates))) for _ in range(runs)]
    power = np.mean([winner in cures for winner, _ in races])
    grids = [drawn(rates, 2 * cells, rng) for _ in range(runs)]
    for size in range(8, 2 * cells, 2):
        if np.mean([grid_finds_a_cure(grid[:, :size], cures) for grid in grids]) >= power:
            break
    return power, np.mean([answers for _, answers in races]), size * len(rates)


def checked(loop_rates, failure_rate, harms, rng, pairs=SERVER_PAIRS, cells=200):
    """The recommended setting's place, and the answers that the checks took.

    Each check fails by itself at that rate, and a setting fails that of JSON by its harm more often. A pair's answers
    are independent, which is the worst case: with real prompts and a shared seed they agree more.
    """
    settings, loops = range(len(loop_rates)), drawn(loop_rates, cells, rng)
    passes = {
        (each, pool, check): 1.0 * (rng.random(pairs) >= failure_rate + harms[each] * (pool == COMPUTED_JSON))
        for each in settings
        for pool in POOLS
        for check in CHECKS_OF[pool]
    }
    swept, asked = (
        dict.fromkeys(settings, first_round(cells)),
        {each: dict.fromkeys(POOLS, 0) for each in settings},
    )
    while True:
        seen = {
            each: {
                pool: {check: passes[each, pool, check][:count] for check in CHECKS_OF[pool]}
                for pool, count in asked[each].items()
            }
            for each in settings
        }
        checks = Checks(
            seen, dict.fromkeys(POOLS, PoolSize(pairs, pairs)), MARGIN, dict.fromkeys(settings, False)
        )
        while True:
            runners = {each: Runner(loops[each, :count], each) for each, count in swept.items()}
            race = Race(runners, cells, checks.objections)
            if not (due := race.next_round()):
                break
            swept |= due
        if (winner := race.winner()) is None or not (due := checks.next_round(winner)):
            return winner, checks.answers()
        asked[winner] |= due
        asked[0] = {pool: max(count, asked[winner][pool]) for pool, count in asked[0].items()}


def recommendations(runs, loop_rates, failure_rate, harms, rng, pairs=SERVER_PAIRS):
    """How often a harmless cure is recommended, how often any other setting is, and the checks' median answers."""
    sweeps = [checked(loop_rates, failure_rate, harms, rng, pairs) for _ in range(runs)]
    good = [each for each, rate in enumerate(loop_rates) if rate < loop_rates[0] and harms[each] < MARGIN]
    right = np.mean([winner in good for winner, _ in sweeps])
    wrong = np.mean([winner not in (None, *good) for winner, _ in sweeps])
    return right, wrong, np.median([answers for _, answers in sweeps])


def print_checks(runs, rng):
    one_cure, two_cures, seven_cures = ([0.3] * (8 - cures) + [0.05] * cures for cures in (1, 2, 7))
    cases = {
        "one harmless cure": (one_cure, [0] * 8),
        "one cure that loses 3 points": (one_cure, [0] * 7 + [0.03]),
        "a cure that loses 30 points, and a harsher harmless one": (two_cures, [0] * 6 + [0.3, 0]),
        "seven cures that lose just the margin": (seven_cures, [0] + [MARGIN] * 7),
    }
    for pairs, failure_rates in ((SERVER_PAIRS, (0.02, 0.1, 0.3)), (EMBEDDED_PAIRS, (0.02,))):
        for name, (loop_rates, harms) in cases.items():
            for rate in failure_rates:
                right, wrong, answers = recommendations(runs, loop_rates, rate, harms, rng, pairs)
                print(
                    f"Up to {pairs} pairs, checks fail {rate:.0%}, {name}: right {right:.1%}, wrong {wrong:.1%}, "
                    f"{answers:.0f} answers",
                    flush=True,
                )


if __name__ == "__main__":
    runs, rng = int(sys.argv[2]), np.random.default_rng(0)
    if sys.argv[1] == "checks":
        print_checks(runs, rng)
        sys.exit()
    for prompts in (None, 16):
        print(
            f"Equal settings, {prompts or 'all different'} prompts: a winner in "
            f"{false_winners(runs, 200, rng, prompts):.1%}"
        )
    for cures in (1, 4, 7):
        for cells in (100, 200):
            power, answers, grid = costs([0.3] * (8 - cures) + [0.05] * cures, runs, cells, rng)
            print(
                f"{cures} at 5%, up to {cells} each: power {power:.1%}, {answers:.0f} answers, grid "
                f"{grid}: {answers / grid:.2f}"
            )
