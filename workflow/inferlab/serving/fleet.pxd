import cython
from inferlab.serving.outcomes cimport Outcomes
from inferlab.serving.pool cimport Pool
from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed
from inferlab.serving.senders cimport Senders

cdef double NEVER_S
cdef int ACTION, STEP

@cython.final
cdef class Fleet:
    cdef Senders _senders
    cdef Pool _pool
    cdef Outcomes _outcomes
    cdef list _events
    cdef dict _awake_s
    cdef long long _added, _sent
    cdef bint _is_closed
    cpdef at(self, double time_s, action)
    cdef _add(self, double time_s, int phase, first, second)
    cpdef run(self, long long users=*)
    cdef double _next_arrival_s(self)
    cdef _run_event(self, double arrival_s)
    cpdef _send_next(self, double now_s)
    cdef _send(self, Replayed request, Pool pool, double now_s)
    cdef _watch(self, Replica replica, Pool pool)
    cdef _wake(self, Replica replica, Pool pool, double now_s, double arrival_s)
