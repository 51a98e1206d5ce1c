"""TensorRT-LLM's default policy, `GUARANTEED_NO_EVICT`.

A step mixes decodes and prefills as vLLM's does. But a request starts only if it and all that run could reach the
length that their clients allow, so none is ever preempted.
"""

from inferlab.serving.request import Request
from inferlab.serving.scheduler import Scheduler


class TrtllmScheduler(Scheduler):
    def has_room_for(self, request: Request) -> bool:
        pool, spare_blocks = self.pool, 0
        if self.seated() or self.incoming:  # alone, it shortens an answer that could never fit
            spare_blocks = self._blocks_owed(request, pool.blocks_for(request.length))
        for running in self.running + self.incoming:
            spare_blocks += self._blocks_owed(running, running.blocks)
        for place in range(self.decoders.count):
            # They have taken the blocks of the step that is being scheduled.
            held = pool.blocks_for(self.decoders.context_at(place) + 1)
            spare_blocks += self._blocks_owed(self.decoders.at(place), held)
        if pool.can_admit(request, spare_blocks):
            return True
        self.has_lacked_memory = True
        return False

    def _blocks_owed(self, request: Request, held: int) -> int:
        return self.pool.blocks_for(request.prompt_tokens + self.allowed_answer(request)) - held
