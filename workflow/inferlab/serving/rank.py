"""One scheduler and its KV cache: a replica, or one of its data-parallel ranks."""

from inferlab.serving.blocks import BlockPool
from inferlab.serving.decoders import Decoders
from inferlab.serving.draws import DraftDraws
from inferlab.serving.outcomes import Outcomes
from inferlab.serving.request import Replayed
from inferlab.serving.scheduler import Scheduler
from inferlab.serving.work import Work


class Rank:
    def __init__(
        self, scheduler: Scheduler, outcomes: Outcomes, draws: DraftDraws | None, step_by_step: bool
    ) -> None:
        """`step_by_step` switches off the fast path, which must never change a result."""
        self.scheduler, self._outcomes, self._draws = scheduler, outcomes, draws
        self.pool: BlockPool = scheduler.pool
        self.work = Work()
        self.decoders = Decoders(self.pool, self.work)
        self._counts_decodes_together = draws is None and not step_by_step
        self.late: list[Replayed] = []
        """Those that came after the next step had been scheduled."""
        self.held = 0
        """All the requests that it has taken and not ended."""
        self.just_ended = 0
        self.most_running = 0

    def take(self, request: Replayed, is_late: bool) -> None:
        self.held += 1
        if is_late:
            self.late.append(request)
        else:
            self.scheduler.add(request)

    def running(self) -> int:
        return len(self.scheduler.running) + self.decoders.count

    def waiting(self) -> int:
        return self.held - self.running() - len(self.late)

    def schedule(self) -> bool:
        """Fill `work`, and say whether the same requests will only decode until one ends or another comes."""
        scheduler, decoders, work = self.scheduler, self.decoders, self.work
        has_preempted = False
        while not decoders.take_blocks():
            if not scheduler.running:
                scheduler.running.append(decoders.hand_back_newest())
            scheduler.preempt_newest()
            has_preempted = True
        decoders.begin_work(0)
        if self.held > decoders.count + len(self.late):
            for request in scheduler.schedule(decoders.count, not has_preempted):
                if not request.is_decoding():
                    work.add_prefill(request)
                    if request.computed + request.scheduled == request.length:
                        work.logit_rows += 1
                elif request.scheduled == 1:
                    work.add_decode(request)
                else:
                    work.add_draft(request)
            self.most_running = max(self.most_running, self.running())
        return decoders.count > 0 and not (scheduler.running or has_preempted or self.late)

    def complete(self, started_s: float, now_s: float, ended: list[Replayed]) -> None:
        """Add the requests that the step ended to `ended`."""
        first = len(ended)
        has_batch = self.work.tokens > self.decoders.count
        if self.decoders.complete_step():
            self.decoders.hand_back_ended(ended)
        if has_batch:
            batch: list[Replayed] = self.scheduler.batch  # type: ignore[assignment]
            for request in batch:
                self._outcomes.is_scheduled(request, started_s)
                self._complete(request, now_s, ended)
        self.just_ended = len(ended) - first
        self.held -= self.just_ended
        for index in range(first, len(ended)):
            self.pool.release(ended[index])
        if self.late:
            for request in self.late:
                self.scheduler.add(request)
            self.late.clear()

    def _complete(self, request: Replayed, now_s: float, ended: list[Replayed]) -> None:
        scheduler, drafted = self.scheduler, request.drafted(request.scheduled)
        if not scheduler.complete(request):
            return
        if self._draws is not None:
            scheduler.accept(request, self._draws.accepted(request.row, drafted))
            request.drafts = self._draws.next_drafts(request.row, request.room_for_drafts())
        generated = request.length - request.prompt_tokens
        if generated == 1:
            self._outcomes.gets_first_token(request, now_s)
        if generated == request.max_new_tokens:
            scheduler.hand_out(request)
            ended.append(request)
        elif self._counts_decodes_together:
            scheduler.hand_out(request)
            self.decoders.add(request)
