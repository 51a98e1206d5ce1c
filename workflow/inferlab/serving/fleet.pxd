import cython
from inferlab.serving.outcomes cimport Outcomes
from inferlab.serving.pool cimport Pool
from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed
from inferlab.serving.senders cimport Senders

cdef double NEVER_S
cdef int ACTION, STEP

@cython.final
cdef class Watch:
    cdef Replica replica
    cdef Pool pool
    cdef list[Replayed] ended
    cdef double wake_s

cdef class Fleet:
    cdef readonly Senders senders
    cdef readonly Pool pool
    cdef readonly Outcomes outcomes
    cdef list _events
    cdef dict _watches
    cdef long long _added, _next_row
    cdef readonly long long sent
    cdef bint _is_closed
    cpdef at(self, double time_s, action)
    cdef _add(self, double time_s, int phase, first, second)
    cpdef run(self, long long users=*)
    cdef double _next_arrival_s(self)
    cdef _run_event(self)
    cdef _skip_later_turns(self)
    cpdef _send_next(self, double now_s)
    cdef _send(self, long long row, double now_s)
    cpdef dispatch(self, long long row, double now_s)
    cpdef is_answered(self, long long row, double now_s)
    @cython.locals(watch=Watch)
    cpdef watch(self, Replica replica, Pool pool)
    cdef _wake(self, Watch watch, double now_s)
    cpdef follow_up(self, Replica replica, Pool pool, list[Replayed] ended, double now_s)
