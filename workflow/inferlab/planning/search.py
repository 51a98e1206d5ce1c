"""The fewest GPUs of one kind that meet the objectives, and the flags that do it best."""

import math
from collections.abc import Callable, Iterator

from inferlab.architecture.parallelism import Parallelism
from inferlab.planning.bounds import Start
from inferlab.planning.settings import Plan
from inferlab.planning.trials import Bench, Fleet, Trial

SAMPLE_MARGIN_PCT = 3  # a sample this near the target is worth a replay of the whole trace
BOUND_MARGIN = 1.25  # for what the mean request leaves out
MOST_CONFIRMED = 3  # at one number of GPUs
USUAL_BUDGET = 2048


def is_promising(trial: Trial, target_pct: float) -> bool:
    return trial.sustained if trial.is_whole_trace else trial.attainment_pct >= target_pct - SAMPLE_MARGIN_PCT


def least_count(holds: Callable[[int], bool], guess: int, most: int) -> int | None:
    """Of replicas, where more are taken never to hurt."""
    low, high, stride = 0, max(1, min(guess, most)), 1
    if most < 1:
        return None
    while not holds(high):
        if high == most:
            return None
        low, high, stride = high, min(most, high + stride), 2 * stride
    stride = 1
    while high - low > 1:
        middle = max(high - stride, (low + high) // 2)
        if holds(middle):
            high, stride = middle, 2 * stride
        else:
            low = middle
    return high


class Search:
    def __init__(self, plan: Plan, bench: Bench) -> None:
        self._plan, self._bench, self._target_pct = plan, bench, plan.objectives.attainment_pct

    def _with_each_flag(self, parallelism: Parallelism, replicas: int) -> Iterator[Trial]:
        """A lower sequence cap only trades TTFT for TPOT, so it is tried only while that could help."""
        for budget in sorted(
            self._plan.max_num_batched_tokens, key=lambda each: abs(math.log(each / USUAL_BUDGET))
        ):
            for cap in sorted((each for each in self._plan.max_num_seqs if each <= budget), reverse=True):
                yield (trial := self._bench.sampled(Fleet(parallelism, replicas, cap, budget)))
                has_spare_ttft = trial.ttft_met_pct >= self._target_pct - SAMPLE_MARGIN_PCT
                if trial.tpot_met_pct >= max(self._target_pct, trial.ttft_met_pct) or not has_spare_ttft:
                    break

    def _least_replicas(self, start: Start, most_gpus: int) -> int:
        """By the sample. It is one too many for `most_gpus` where no more than those will do."""

        def holds(replicas: int) -> bool:
            return any(
                is_promising(each, self._target_pct)
                for each in self._with_each_flag(start.parallelism, replicas)
            )

        most = most_gpus // start.parallelism.gpus()
        if start.gpus() > BOUND_MARGIN * most_gpus:
            return max(most + 1, int(start.replicas / BOUND_MARGIN))
        return least_count(holds, math.ceil(start.replicas * BOUND_MARGIN), most) or most + 1

    def winner(self, starts: list[Start]) -> Trial | None:
        """Its replay of the whole trace."""
        replicas, most_gpus = {}, self._plan.max_gpus
        for start in starts:
            replicas[start.parallelism] = self._least_replicas(start, most_gpus)
            most_gpus = min(most_gpus, replicas[start.parallelism] * start.parallelism.gpus())
        while (gpus := min(count * way.gpus() for way, count in replicas.items())) <= self._plan.max_gpus:
            ways = [way for way, count in replicas.items() if count * way.gpus() == gpus]
            trials = [each for way in ways for each in self._with_each_flag(way, replicas[way])]
            trials = [each for each in trials if is_promising(each, self._target_pct)]
            trials.sort(key=lambda each: (-each.attainment_pct, each.percentiles_s["p90_e2e_s"]))
            for trial in trials[:MOST_CONFIRMED]:
                if (confirmed := self._bench.whole(trial.fleet)).sustained:
                    return confirmed
            for way in ways:
                replicas[way] += 1 + replicas[way] // 50
        return None
