import cython
from inferlab.serving.rank cimport Rank

cdef double NEVER_S

@cython.final
cdef class Gauges:
    cdef list[Rank] _ranks
    cdef readonly long long waiting, running
    cdef readonly double kv_usage
    cdef long long _true_waiting, _true_running
    cdef double _period_s, _true_kv_usage, _idle_from_s, _next_refresh_s
    cpdef refresh(self, double now_s)
    @cython.locals(waiting=cython.longlong, running=cython.longlong, has_changed=bint)
    cdef step_begins(self, double now_s)
    cdef step_ends(self, double now_s)
