"""One scheduler and its KV cache: a replica, or one of its data-parallel ranks."""

from inferlab.serving.draws import DraftDraws
from inferlab.serving.outcomes import Outcomes
from inferlab.serving.request import Replayed
from inferlab.serving.server import SimulatedServer
from inferlab.serving.waiting_line import WaitingLine


class Rank:
    def __init__(
        self, server: SimulatedServer, outcomes: Outcomes, draws: DraftDraws | None, placed: list[Replayed]
    ) -> None:
        """A request that another pool prefills is added to `placed` once it has blocks here."""
        self.scheduler, self._outcomes, self._draws = server.new_scheduler(), outcomes, draws
        self.pool, self.work, self.decoders = (
            self.scheduler.pool,
            self.scheduler.work,
            self.scheduler.decoders,
        )
        self._counts_decodes_together = draws is None and not server.step_by_step
        self._only_prefills_them, self._reruns_last_token = (
            server.is_prefill_pool,
            server.order.reruns_last_token,
        )
        self._gets_prefills_at_once = server.gets_prefills_at_once
        self.late: list[Replayed] = []
        """Those that came after the next step had been scheduled."""
        self._unplaced, self._placed, self._landed = WaitingLine(), placed, WaitingLine()
        """Of those that another pool prefills: without blocks, and with their keys and values but no seat."""
        self.held = 0
        """All the requests that it has taken and not ended."""
        self.just_ended = 0
        self.most_running = 0

    def take(self, request: Replayed, is_late: bool) -> None:
        self.held += 1
        request.is_prefilled_elsewhere = request.is_prefilled_elsewhere or self._gets_prefills_at_once
        self.enqueue(request, is_late)

    def enqueue(self, request: Replayed, is_late: bool) -> None:
        if is_late:
            self.late.append(request)
        elif not request.is_prefilled_elsewhere:
            self.scheduler.add(request)
        elif request.blocks:
            self._landed.append(request)
        else:
            self._unplaced.append(request)

    def running(self) -> int:
        return self.scheduler.seated()

    def waiting(self) -> int:
        return self.held - self.running() - len(self.late)

    def schedule(self, now_s: float) -> bool:
        """Fill `work`, and say whether the same requests will only decode until one ends or another comes."""
        scheduler, decoders = self.scheduler, self.decoders
        if self._landed.count:
            self._seat_landed(now_s)
        scheduler.choose_kind_of_step()
        has_preempted = False
        if scheduler.only_prefills:
            decoders.sit_out()
        else:
            while not decoders.take_blocks():
                if not scheduler.running:
                    scheduler.running.append(decoders.hand_back_newest())
                scheduler.preempt_newest()
                has_preempted = True
            decoders.begin_work(0)
        if self.held > decoders.count + len(self.late):
            batch: list[Replayed] = scheduler.schedule(not has_preempted)  # type: ignore[assignment]
            for request in batch:
                self._add_work(request)
            has_preempted = has_preempted or len(scheduler.preempted) > 0
            self.most_running = max(self.most_running, self.running())
            while (
                self._unplaced.count and self._asks_for_more() and scheduler.can_receive(self._unplaced.at(0))
            ):
                self._place(self._unplaced.take_first())  # type: ignore[arg-type]
        return not (scheduler.running or has_preempted or self.late)

    def _asks_for_more(self) -> bool:
        """Endless prefills would fill the cache with prompts that have no seat, as no lasting load does."""
        scheduler = self.scheduler
        return (
            not self._gets_prefills_at_once
            or scheduler.seated() + len(scheduler.incoming) < scheduler.max_num_seqs
        )

    def _add_work(self, request: Replayed) -> None:
        work = self.work
        if request.scheduled == 1 and (request.is_decoding() or request.is_prefilled_elsewhere):
            work.add_decode(request)
        elif request.is_decoding():
            work.add_draft(request)
        else:
            work.add_prefill(request)
            if request.computed + request.scheduled == request.length:
                work.logit_rows += 1

    def _place(self, request: Replayed) -> None:
        """Its `prefix_hit_tokens` are then those that need not be sent."""
        self.pool.admit(request)
        self.pool.grow(request, request.prompt_tokens)
        self.pool.offer(request, request.prompt_tokens)
        request.prefix_hit_tokens, request.computed = request.computed, request.prompt_tokens - 1
        self.scheduler.incoming.append(request)
        (self.late if self._gets_prefills_at_once else self._placed).append(request)

    def _seat_landed(self, now_s: float) -> None:
        scheduler = self.scheduler
        while self._landed.count and scheduler.seated() < scheduler.max_num_seqs:
            request: Replayed = self._landed.take_first()  # type: ignore[assignment]
            scheduler.incoming.remove(request)
            scheduler.running.append(request)
            if not self._reruns_last_token and request.max_new_tokens > 1:  # its first token came with it
                request.computed, request.length = request.prompt_tokens, request.prompt_tokens + 1
                self._outcomes.gets_first_token(request, now_s)

    def skip(self, steps: int) -> None:
        """Of the same decodes."""
        self.decoders.skip(steps)
        if self.work.tokens:
            self.scheduler.count_decode_steps(steps)

    def complete(self, started_s: float, now_s: float, ended: list[Replayed]) -> None:
        """Add the requests that the step ended to `ended`. A prefill pool keeps their blocks."""
        scheduler, first = self.scheduler, len(ended)
        has_batch = scheduler.only_prefills or self.work.tokens > self.decoders.count
        if self.work.tokens and not scheduler.only_prefills:
            scheduler.count_decode_steps(1)
            if self.decoders.complete_step():
                self.decoders.hand_back_ended(ended)
        if has_batch:
            batch: list[Replayed] = scheduler.batch  # type: ignore[assignment]
            for request in batch:
                self._outcomes.is_scheduled(request, started_s)
                self._complete(request, now_s, ended)
        self.just_ended = len(ended) - first
        self.held -= self.just_ended
        if not self._only_prefills_them:
            for index in range(first, len(ended)):
                scheduler.release(ended[index])
        if self.late:
            for request in self.late:
                self.enqueue(request, False)
            del self.late[:]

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
