"""The sweep's error rate and cost, on simulated answers: python tests/benchmarks/sampler_race.py [RUNS]"""

import sys

import numpy as np
from scipy import stats

from inferlab.studies.sampling.race import SIGNIFICANCE, Race, Runner, first_round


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


if __name__ == "__main__":
    runs, rng = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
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
