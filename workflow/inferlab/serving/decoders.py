"""The running requests that only decode, counted together.

Until one of them ends or finds no block, the scheduler would give each a token in every step. Asking it that
for each request and step would be most of a replay, so they are taken out of its hands meanwhile. They count
their own steps, so a policy may leave them out of one.
"""

from inferlab.serving.blocks import BlockPool
from inferlab.serving.request import Replayed
from inferlab.serving.work import Work

NEVER, MOST_BLOCKS_AHEAD = 2**62, 2**20


class Decoders:
    def __init__(self, pool: BlockPool, work: Work) -> None:
        self._pool, self._work = pool, work
        self._requests: list[Replayed] = []
        """The oldest first. While a request is here, its `computed` is less by `_steps`."""
        self._nobody: list[Replayed] = []
        self.count = 0
        self._steps = 0
        self._computed = 0
        """The sum over the requests."""
        self._most_computed = -NEVER
        self._next_end = NEVER
        self._at_block_end = [0] * pool.block_size
        """How many need a new block, by `_place`."""
        self._place = 0
        """`_steps` modulo the block size."""

    def add(self, request: Replayed) -> None:
        self._count_at_block_end(request.computed, 1)
        request.computed -= self._steps
        self._requests.append(request)
        self.count += 1
        self._computed += request.computed
        self._note(request)

    def _count_at_block_end(self, context: int, change: int) -> None:
        size = self._pool.block_size
        place = (self._place + size - context % size) % size
        requests = self._at_block_end[place]
        self._at_block_end[place] = requests + change

    def _last_step(self, request: Replayed) -> int:
        return request.prompt_tokens + request.max_new_tokens - 1 - request.computed

    def _note(self, request: Replayed) -> None:
        self._most_computed = max(self._most_computed, request.computed)
        self._next_end = min(self._next_end, self._last_step(request))

    def take_blocks(self) -> bool:
        """Those of the next step, if there are enough."""
        needed = self._at_block_end[self._place]
        if needed > self._pool.free:
            return False
        self._pool.free -= needed
        return True

    def begin_work(self, ahead: int) -> None:
        """Of the step that is running, or of one that many steps after it."""
        steps = self._steps + ahead
        longest = self._most_computed + steps if self.count else 0
        self._work.begin(self.count, self._computed + self.count * steps, longest)
        self._work.lasting, self._work.grown = self._requests, steps  # type: ignore[assignment]

    def sit_out(self) -> None:
        """Begin the work of a step that has none of them."""
        self._work.begin(0, 0, 0)
        self._work.lasting = self._nobody  # type: ignore[assignment]

    def context_at(self, place: int) -> int:
        return self.at(place).computed + self._steps

    def at(self, place: int) -> Replayed:
        return self._requests[place]

    def complete_step(self) -> bool:
        """Say whether it ended any."""
        self._steps += 1
        self._place = self._after(self._place)
        return self._steps == self._next_end

    def _after(self, place: int) -> int:
        return 0 if place + 1 == self._pool.block_size else place + 1

    def steps_ahead(self, most: int) -> int:
        """How many can follow the one that is running, up to the first that ends a request, with blocks for all."""
        steps = min(most, self._next_end - self._steps - 1)
        while self.count * steps > self._pool.free and self._blocks_ahead(steps) > self._pool.free:
            steps //= 2
        return steps

    def steps_before_a_change(self) -> int:
        """After a step has completed: how many surely follow that end no request and find their blocks."""
        if not self.count:
            return NEVER
        with_blocks = min(self._pool.free // self.count, MOST_BLOCKS_AHEAD) * self._pool.block_size
        return min(self._next_end - self._steps - 1, with_blocks)

    def _blocks_ahead(self, steps: int) -> int:
        rounds, place = steps // self._pool.block_size, self._place
        blocks = rounds * self.count
        for _ in range(steps - rounds * self._pool.block_size):
            place = self._after(place)
            needed = self._at_block_end[place]
            blocks += needed
        return blocks

    def skip(self, steps: int) -> None:
        """From the step that is running to one that many after it."""
        self._pool.free -= self._blocks_ahead(steps)
        self._steps += steps
        self._place = (self._place + steps) % self._pool.block_size

    def hand_back_ended(self, ended: list[Replayed]) -> None:
        self._most_computed, self._next_end = -NEVER, NEVER
        place = 0
        while place < self.count:
            request = self._requests[place]
            if self._last_step(request) == self._steps:
                self._hand_back(self._requests.pop(place))
                ended.append(request)
            else:
                self._note(request)
                place += 1

    def hand_back_newest(self) -> Replayed:
        newest = self._requests.pop()
        self._hand_back(newest)
        self._most_computed, self._next_end = -NEVER, NEVER
        for request in self._requests:
            self._note(request)
        return newest

    def _hand_back(self, request: Replayed) -> None:
        self.count -= 1
        self._computed -= request.computed
        request.computed += self._steps
        request.length = request.computed + 1
        request.blocks = self._pool.blocks_for(request.computed)
        self._count_at_block_end(request.computed, -1)
