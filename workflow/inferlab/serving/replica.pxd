import cython
from inferlab.serving.balancers cimport Balancer
from inferlab.serving.front_end cimport ApiServer
from inferlab.serving.gauges cimport Gauges
from inferlab.serving.outcomes cimport Outcomes
from inferlab.serving.rank cimport Rank
from inferlab.serving.request cimport Replayed, Request
from inferlab.serving.work cimport StepTimer, Work

cdef double NEVER_S, ROUNDING, NEARLY_ALL
cdef long long LEAST_ON_A_LINE, MOST_AT_ONCE

cdef double _ticks(double seconds) noexcept

@cython.final
cdef class Second:
    cdef readonly double time_s
    cdef readonly long long running, waiting, kv_blocks_used, steps, tokens

@cython.final
cdef class Replica:
    cdef readonly long long index, steps, steps_beyond_range
    cdef readonly list[Rank] ranks
    cdef readonly list[Replayed] ended, placed
    cdef readonly list[Second] timeline
    cdef readonly double clock_s, next_step_s, busy_s
    cdef Balancer _balancer
    cdef list[Gauges] _gauges, _rank_gauges
    cdef list _end_logs
    cdef StepTimer _timer
    cdef Outcomes _outcomes
    cdef ApiServer _front_end
    cdef list[Work] _works
    cdef bint _is_async, _is_beyond, _hands_on, _is_stalled
    cdef double _block_share, _next_second_s, _woken_s, _steady_step_s
    cdef long long _held, _in_front_end
    cpdef long long load(self, double now_s)
    cpdef double answered_s(self) noexcept
    cpdef long long cached_tokens(self, Request request)
    cpdef long long offloaded_tokens(self, Request request)
    cdef submit(self, Replayed request, double now_s)
    cpdef land(self, Replayed request, double now_s)
    cpdef release(self, Replayed request, double now_s)
    cdef _wake(self, double now_s)
    @cython.locals(steps=cython.longlong)
    cdef double quiet_until_s(self)
    cdef double _loading_s(self)
    cdef void _find_next_step(self) noexcept
    cpdef advance(self, double until_s)
    @cython.locals(tokens=cython.longlong, log=list)
    cdef run_step(self, double until_s)
    cdef _take(self, Replayed request)
    cdef double _time_work(self)
    cdef double _time_ahead(self, long long steps)
    @cython.locals(steps=cython.longlong)
    cdef _decode_on(self, double step_s, double until_s)
    cdef bint _is_straight(self, double step_s, double rise_s)
    cdef _count(self, long long steps)
    cdef _begin_second(self)
