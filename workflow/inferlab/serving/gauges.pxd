import cython
from inferlab.serving.rank cimport Rank

cdef double NEVER_S

@cython.final
@cython.no_gc
cdef class Reading:
    cdef readonly long long waiting, running
    cdef readonly double kv_usage

@cython.final
cdef class Gauges:
    cdef list[Rank] _ranks
    cdef Reading _seen, _earlier, _latest
    cdef double _period_s, _latest_from_s, _idle_from_s, _next_asked_s
    cpdef Reading read(self, double now_s)
    @cython.locals(waiting=cython.longlong, running=cython.longlong, has_prefills=bint)
    cdef step_begins(self, double now_s, double published_s)
    cdef step_ends(self, double now_s)
