import cython
from inferlab.serving.request cimport Request
from inferlab.serving.scheduler cimport Scheduler

cdef double FIRST_SHARE, LAST_SHARE_FACTOR, DATA_PARALLEL_CAUTION
cdef long long DECAY_STEPS, MOST_RESERVED_TOKENS, RETRACTION_TOKENS, RECEIVING_TOKENS, NO_BUDGET

cdef class SglangScheduler(Scheduler):
    cdef double _first_share, _last_set_share
    cdef long long _steps_since
    cdef bint _is_full
    @cython.locals(request=Request)
    cdef choose_kind_of_step(self)
    cdef count_decode_steps(self, long long steps)
    cdef long long token_budget(self)
    cdef bint can_admit(self, long long budget)
    cdef bint can_receive(self, Request request)
    @cython.locals(running=Request, promised=cython.longlong, spare_tokens=cython.longlong)
    cdef bint has_room_for(self, Request request)
    cdef long long _promised(self, Request request, long long length)
    cdef double _share(self)
    cdef bint _leaves(self, Request request, long long spare_tokens)
    @cython.locals(victim=Request, running=Request, generated=cython.longlong, allowed=cython.longlong)
    cpdef Request preempt_newest(self)
    cpdef release(self, Request request)
