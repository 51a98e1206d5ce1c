"""One server on a simulated clock: its ranks' schedulers pick each step, and a timer times it."""

import math

from inferlab.serving.balancers import BALANCERS, REFRESH_S
from inferlab.serving.draws import DraftDraws
from inferlab.serving.front_end import ApiServer
from inferlab.serving.gauges import Gauges
from inferlab.serving.outcomes import Outcomes
from inferlab.serving.rank import Rank
from inferlab.serving.request import Replayed, Request
from inferlab.serving.server import SimulatedServer
from inferlab.serving.work import StepTimer, Work

NEVER_S = math.inf
LEAST_ON_A_LINE, MOST_AT_ONCE = 3, 4096
ROUNDING, NEARLY_ALL = 1e-14, 1 - 1e-6


def _ticks(seconds: float) -> float:
    """Rounded to 15 picoseconds, so that a step takes the same time whether it was asked for or read off a line."""
    return (seconds + 65536.0) - 65536.0


class Second:
    """The state when the first step of a second began, and the work of all that began in it."""

    def __init__(self, time_s: float) -> None:
        self.time_s = time_s
        self.running = self.waiting = self.kv_blocks_used = self.steps = self.tokens = 0


class Replica:
    """It runs only when it is asked to. Data-parallel ranks share its experts, and so every step's start and end."""

    def __init__(
        self,
        index: int,
        server: SimulatedServer,
        timer: StepTimer,
        outcomes: Outcomes,
        draws: DraftDraws | None,
    ) -> None:
        self.index, self._timer, self._outcomes = index, timer, outcomes
        self.placed: list[Replayed] = []
        """Requests that another pool prefills, and that have got their blocks here. Their sender clears this."""
        self.ranks = [Rank(server, outcomes, draws, self.placed) for _ in range(server.ranks)]
        self._balancer = BALANCERS[server.balancing]()
        self._rank_gauges = [Gauges([rank], REFRESH_S) for rank in self.ranks if server.ranks > 1]
        self._gauges = list(self._rank_gauges)
        self._end_logs: list[list[Replayed]] = []
        self._front_end = ApiServer(server)
        self._is_async, self._block_share = server.async_scheduling, server.cache.growing_share()
        self._works: list[Work] = []
        self._hands_on = server.is_prefill_pool
        self.clock_s = 0.0
        """When its last step ends."""
        self.next_step_s, self.busy_s = NEVER_S, 0.0
        self.ended: list[Replayed] = []
        """By the last step."""
        self._held = 0
        self._in_front_end = 0
        self._is_stalled, self._woken_s = False, 0.0
        """All that it holds waits for another pool."""
        self._steady_step_s = 0.0
        """Of the last step, if the next has the same decodes and nothing else."""
        self.steps = self.steps_beyond_range = 0
        self._is_beyond = False
        """Of the work that was last timed."""
        self.timeline: list[Second] = []
        self._next_second_s = 0.0 if server.keeps_timeline else NEVER_S

    def gauges(self, period_s: float) -> Gauges:
        """For a router that asks so often."""
        self._gauges.append(gauges := Gauges(self.ranks, period_s))
        return gauges

    def end_log(self) -> list[Replayed]:
        """A list that gets each request when it has ended here, for its reader to take out."""
        log: list[Replayed] = []
        self._end_logs.append(log)
        return log

    def load(self, now_s: float) -> int:
        """Requests that are not done at that moment, which may fall inside the last step."""
        self.advance(now_s)
        return self._in_front_end + self._held + (len(self.ended) if self.clock_s > now_s else 0)

    def answered_s(self) -> float:
        """When the clients have the tokens of its last step."""
        return self._front_end.streamed_s

    def cached_tokens(self, request: Request) -> int:
        """Of its prompt, as of the last step."""
        most = 0
        for rank in self.ranks:
            most = max(most, rank.pool.cached_tokens(request))
        return most

    def offloaded_tokens(self, request: Request) -> int:
        most = 0
        for rank in self.ranks:
            most = max(most, rank.pool.offloaded_tokens(request))
        return most

    def submit(self, request: Replayed, now_s: float) -> None:
        self.advance(now_s)
        self._front_end.receive(request, now_s)
        self._in_front_end += 1
        self._find_next_step()

    def land(self, request: Replayed, now_s: float) -> None:
        """The keys and values of a request that was `placed` have come."""
        self.advance(now_s)
        self.ranks[request.rank].enqueue(request, self._is_async and now_s < self.clock_s)
        self._wake(now_s)

    def release(self, request: Replayed, now_s: float) -> None:
        """The keys and values of a request that it prefilled have left."""
        self.advance(now_s)
        self.ranks[request.rank].scheduler.release(request)
        self._wake(now_s)

    def _wake(self, now_s: float) -> None:
        if self._is_stalled:
            self._is_stalled, self._woken_s = False, now_s
        self._steady_step_s = 0.0
        self._find_next_step()

    def _find_next_step(self) -> None:
        ready_s = self._front_end.next_ready_s
        if self._held and not self._is_stalled:
            ready_s = min(ready_s, self._woken_s)
        self.next_step_s = max(self.clock_s, ready_s)

    def quiet_until_s(self) -> float:
        """No step that begins before then takes, places or ends a request. Steps of the same decodes only grow."""
        steps = MOST_AT_ONCE if self._steady_step_s else 0
        for rank in self.ranks:
            steps = min(steps, rank.decoders.steps_before_a_change())
        quiet_s = self.clock_s + NEARLY_ALL * steps * self._steady_step_s
        return max(self.next_step_s, min(quiet_s, self._front_end.next_ready_s))

    def advance(self, until_s: float) -> None:
        """Run every step that begins before then."""
        while self.next_step_s < until_s and not self._outcomes.has_failed:
            self.run_step(until_s)

    def run_step(self, until_s: float) -> None:
        """The next one, and any like it that begin before then, up to the first that ends a request."""
        self.clock_s = self.next_step_s
        while self._front_end.next_ready_s <= self.clock_s:
            self._take(self._front_end.hand_over())
        if self.ended:
            del self.ended[:]
        only_decodes = True
        for rank in self.ranks:
            only_decodes = rank.schedule(self.clock_s) and only_decodes
        if self.clock_s >= self._next_second_s:
            self._begin_second()
        started_s = self.clock_s
        step_s = self._time_work()
        self._is_stalled = only_decodes and not step_s
        if step_s:  # or else its requests came too late for it, or wait for another pool
            self.clock_s += _ticks(step_s + self._loading_s())
        for (
            gauges
        ) in self._gauges:  # an asynchronous engine has scheduled this step before the last one ended
            gauges.step_begins(started_s, started_s if self._is_async else self.clock_s)
        if step_s:
            self._count(1)
            if only_decodes:
                self._decode_on(step_s, min(until_s, self._front_end.next_ready_s, self._next_second_s))
        self.busy_s += self.clock_s - started_s
        tokens = 0
        for rank in self.ranks:
            tokens += rank.work.logit_rows
        self._front_end.stream(tokens, self.clock_s)
        for rank in self.ranks:
            rank.complete(started_s, self.answered_s(), self.ended)
        self._held -= len(self.ended)
        self._steady_step_s = step_s if only_decodes and not self.ended else 0.0
        for request in self.ended:
            request.ended_s = self.answered_s()
            for log in self._end_logs:
                log.append(request)
            if not self._hands_on:
                self._outcomes.ends(request, request.ended_s)
        for gauges in self._gauges:
            gauges.step_ends(self.clock_s)
        self._find_next_step()

    def _loading_s(self) -> float:
        longest_s = 0.0
        for rank in self.ranks:
            longest_s, rank.pool.loading_s = max(longest_s, rank.pool.loading_s), 0.0
        return longest_s

    def _take(self, request: Replayed) -> None:
        came_during_step = request.ready_s < self.clock_s
        if len(self.ranks) > 1:
            in_flight = [rank.held + (rank.just_ended if came_during_step else 0) for rank in self.ranks]
            request.rank = self._balancer.pick(self._rank_gauges, in_flight, request.ready_s)
        self.ranks[request.rank].take(request, self._is_async and came_during_step)
        self._in_front_end -= 1
        self._held += 1

    def _time_work(self) -> float:
        if len(self.ranks) == 1:
            work = self.ranks[0].work
            ms = self._timer.ms(work) if work.tokens else 0.0
            self._is_beyond = work.is_beyond
            return ms / 1e3
        del self._works[:]
        for rank in self.ranks:
            if rank.work.tokens:
                self._works.append(rank.work)
        ms = self._timer.together_ms(self._works) if self._works else 0.0
        self._is_beyond = False
        for work in self._works:
            self._is_beyond = self._is_beyond or work.is_beyond
        return ms / 1e3

    def _time_ahead(self, steps: int) -> float:
        for rank in self.ranks:
            rank.decoders.begin_work(steps)
        return self._time_work()

    def _decode_on(self, step_s: float, until_s: float) -> None:
        """Further steps of the same decodes, without the schedulers. The last is left for the ranks to complete.

        Their times mostly lie on a straight line, so that only a few of them have to be asked for.
        """
        most = MOST_AT_ONCE
        while self.clock_s < until_s:
            in_time = min((until_s - self.clock_s) / step_s + 1, most)
            steps = int(in_time)
            for rank in self.ranks:
                steps = rank.decoders.steps_ahead(steps)
            if not steps:
                return
            if steps < LEAST_ON_A_LINE:
                steps = 1
            was_beyond = self._is_beyond
            last_s = self._time_ahead(steps)
            rise_s = (last_s - step_s) / steps
            if steps > 1 and not (self._is_beyond == was_beyond and self._is_straight(step_s, rise_s)):
                self._is_beyond, most = was_beyond, steps // 2
                continue
            done, clock_s = 0, self.clock_s
            while done < steps and clock_s < until_s:
                done += 1
                clock_s += _ticks(step_s + done * rise_s)
            self.clock_s, step_s, most = clock_s, last_s, min(2 * most, MOST_AT_ONCE)
            self._count(done)
            for rank in self.ranks:
                rank.skip(done)

    def _is_straight(self, step_s: float, rise_s: float) -> bool:
        """A bend or a jump on the way would make the first rise differ from the mean one."""
        return abs(self._time_ahead(1) - step_s - rise_s) <= ROUNDING * step_s

    def _count(self, steps: int) -> None:
        self.steps += steps
        if self._is_beyond:
            self.steps_beyond_range += steps
        if self.timeline:
            second = self.timeline[len(self.timeline) - 1]
            second.steps += steps
            for rank in self.ranks:
                second.tokens += steps * rank.work.tokens

    def _begin_second(self) -> None:
        second = Second(math.floor(self.clock_s))
        for rank in self.ranks:
            second.running += rank.running()
            second.waiting += rank.waiting()
            second.kv_blocks_used += round((rank.pool.total - rank.pool.free) * self._block_share)
        self.timeline.append(second)
        self._next_second_s = second.time_s + 1
