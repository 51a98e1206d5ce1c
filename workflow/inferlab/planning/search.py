"""The fewest GPUs of one kind that meet the objectives, and the flags that do it best."""

import math
from collections.abc import Callable

from inferlab.architecture.parallelism import Parallelism
from inferlab.planning.bounds import Start
from inferlab.planning.settings import Plan
from inferlab.planning.trials import Bench, Fleet, Trial

BOUND_MARGIN = 1.25  # for what the mean request leaves out
USUAL_BUDGET = 2048
HOPELESS_PCT = 40
GUESS_TOLERANCE = 0.08
ALIKE_REPLICAS = 1.2  # fleets within this ratio of each other do best with the same flags
NEAR_PCT, PAIRED_ERROR_PCT = 1, 0.3  # of attainment, between flags that one sample compares


def least_count(holds: Callable[[int], bool], guess: int, most: int, tolerance: float = 0) -> int | None:
    """Of replicas, where more are taken never to hurt. It may be too high by the share `tolerance`."""
    if most < 1:
        return None
    low, high = 0, max(1, min(guess, most))
    stride = max(1, int(tolerance * high))
    while not holds(high):
        if high == most:
            return None
        low, high, stride = high, min(most, high + stride), 2 * stride
    stride = max(1, int(tolerance * high))
    while high - low > max(1, tolerance * high):
        middle = (low + high) // 2 if low else max(high - stride, high // 2)
        if holds(middle):
            high, stride = middle, 2 * stride
        else:
            low = middle
    return high


class Search:
    def __init__(self, plan: Plan, bench: Bench) -> None:
        self._plan, self._bench, self._target_pct = plan, bench, plan.objectives.attainment_pct
        self._sweeps: dict[tuple[Parallelism, int], list[Fleet]] = {}
        self._guesses: dict[Start, int] = {}
        budgets = [each for each in plan.max_num_batched_tokens if each >= min(plan.max_num_seqs)]
        self._budgets = sorted(budgets, key=lambda each: abs(math.log(each / USUAL_BUDGET)))

    def _with_each_cap(self, way: Parallelism, replicas: int, budget: int, tries_lower: bool) -> list[Trial]:
        """A lower sequence cap only trades TTFT for TPOT, so it is tried only while that could help."""
        trials: list[Trial] = []
        for cap in sorted(self._plan.max_num_seqs, reverse=True):
            if cap > budget or (trials and cap >= trials[-1].most_running):
                continue
            trials.append(trial := self._bench.sampled(Fleet(way, replicas, cap, budget)))
            is_worse = trial.attainment_pct < trials[0].attainment_pct - NEAR_PCT
            has_spare_ttft = trial.ttft_met_pct > max(trial.tpot_met_pct, self._target_pct - NEAR_PCT)
            if is_worse or not has_spare_ttft or not tries_lower:
                break
        return trials

    def _sweep(self, way: Parallelism, replicas: int) -> list[Trial]:
        """From the usual token budget outwards, each way until attainment falls."""
        usual, *others = self._budgets
        trials = self._with_each_cap(way, replicas, usual, tries_lower=True)
        first, usual_pct = trials[0], max(each.attainment_pct for each in trials)
        caps_only_hurt = len(trials) > 1 and usual_pct <= first.attainment_pct + PAIRED_ERROR_PCT
        caps_only_hurt &= first.attainment_pct > HOPELESS_PCT
        directions = [[each for each in others if each > usual]]
        # A smaller budget makes prompts wait longer.
        if first.ttft_met_pct > HOPELESS_PCT or first.preempted_pct:
            directions.append([each for each in others if each < usual])
        for budgets in directions:
            last_pct = usual_pct
            for budget in budgets:
                trials += (own := self._with_each_cap(way, replicas, budget, tries_lower=not caps_only_hurt))
                best_pct = max(each.attainment_pct for each in own)
                if best_pct < last_pct - PAIRED_ERROR_PCT:
                    break
                last_pct = best_pct
        return trials

    def _contenders(self, way: Parallelism, replicas: int) -> list[Fleet]:
        """The flags that did best on a sample, at this size of fleet or a like one."""
        for (swept_way, swept), fleets in self._sweeps.items():
            if swept_way == way and max(swept, replicas) < ALIKE_REPLICAS * min(swept, replicas):
                return [fleet._replace(replicas=replicas) for fleet in fleets]
        trials = self._sweep(way, replicas)
        trials.sort(key=lambda each: (-each.attainment_pct, each.percentiles_s["p90_e2e_s"]))
        self._sweeps[way, replicas] = [trial.fleet for trial in trials]
        return self._sweeps[way, replicas]

    def _first_guess(self, start: Start, most: int) -> int | None:
        """The least replicas with the usual flags, by the quick sample."""
        budget = self._budgets[0]
        cap = max(each for each in self._plan.max_num_seqs if each <= budget)

        def holds(replicas: int) -> bool:
            return self._bench.sampled(Fleet(start.parallelism, replicas, cap, budget)).sustained

        return least_count(holds, math.ceil(start.replicas * BOUND_MARGIN), most, GUESS_TOLERANCE)

    def _closer_guess(self, start: Start, most: int) -> int | None:
        def holds(replicas: int) -> bool:
            return self._bench.closer(self._contenders(start.parallelism, replicas)[0]).sustained

        return least_count(holds, self._guesses.get(start, most), most)

    def _confirmed(self, way: Parallelism, replicas: int) -> Trial | None:
        """After a near miss the next flags have their turn, if their sample is within its noise of enough."""
        bench, fleets = self._bench, self._contenders(way, replicas)
        first = bench.settled(fleets[0])
        if first.sustained or not first.is_whole_trace:
            return first if first.sustained else None
        bias_pct = first.attainment_pct - bench.sampled(fleets[0]).attainment_pct
        for fleet in fleets[1:]:
            if bench.sampled(fleet).attainment_pct + bias_pct < self._target_pct - PAIRED_ERROR_PCT:
                break
            if (trial := bench.whole(fleet)).sustained:
                return trial
        return None

    def _least(self, start: Start, most: int) -> int | None:
        def holds(replicas: int) -> bool:
            return self._confirmed(start.parallelism, replicas) is not None

        return least_count(holds, self._guesses.get(start, most), most)

    def winner(self, starts: list[Start]) -> Trial | None:
        """Its replay of the whole trace. Each stage looks closer, and the leader of the last goes first."""
        for stage in (self._first_guess, self._closer_guess, self._least):
            leader, most_gpus = None, self._plan.max_gpus
            for start in starts:
                size = start.parallelism.gpus()
                if start.gpus() <= BOUND_MARGIN * most_gpus and (replicas := stage(start, most_gpus // size)):
                    leader, most_gpus = start, replicas * size - 1
                    self._guesses[start] = replicas
            starts = sorted(starts, key=lambda each: each != leader)
        return self._confirmed(leader.parallelism, self._guesses[leader]) if leader else None
