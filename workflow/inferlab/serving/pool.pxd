import cython
from inferlab.serving.outcomes cimport Outcomes
from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed
from inferlab.serving.routers cimport Router

@cython.final
cdef class Pool:
    cdef readonly object server
    cdef readonly list[Replica] replicas, serving
    cdef object _timer, _first_timers, _draws, _joined_s, _left_s
    cdef Outcomes _outcomes
    cdef Router _router
    cdef int[::1] _routed
    cpdef Replica send(self, Replayed request, double now_s)
