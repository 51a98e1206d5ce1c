import cython
from inferlab.serving.blocks cimport BlockPool
from inferlab.serving.request cimport Replayed
from inferlab.serving.work cimport Work

cdef long long NEVER, MOST_BLOCKS_AHEAD

@cython.final
cdef class Decoders:
    cdef BlockPool _pool
    cdef Work _work
    cdef list[Replayed] _requests, _nobody
    cdef list _at_block_end
    cdef readonly long long count
    cdef long long _steps, _computed, _most_computed, _next_end, _place
    cdef add(self, Replayed request)
    @cython.locals(requests=cython.longlong)
    cdef _count_at_block_end(self, long long context, long long change)
    cdef long long _last_step(self, Replayed request) noexcept
    cdef void _note(self, Replayed request) noexcept
    @cython.locals(needed=cython.longlong)
    cdef bint take_blocks(self)
    cdef begin_work(self, long long ahead)
    cdef sit_out(self)
    cdef long long context_at(self, long long place)
    cdef Replayed at(self, long long place)
    cdef bint complete_step(self) noexcept
    cdef long long _after(self, long long place) noexcept
    cdef long long steps_before_a_change(self)
    cdef long long steps_ahead(self, long long most)
    @cython.locals(needed=cython.longlong)
    cdef long long _blocks_ahead(self, long long steps)
    cdef skip(self, long long steps)
    cdef hand_back_ended(self, list[Replayed] ended)
    cdef Replayed hand_back_newest(self)
    cdef _hand_back(self, Replayed request)
