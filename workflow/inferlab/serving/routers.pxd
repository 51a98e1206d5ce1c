import cython
from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed

cdef double OVERLOAD_RATIO, OVERLOAD_REQUESTS

cdef class Router:
    cdef object _draw
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef class RandomRouter(Router):
    cdef dict _weights
    @cython.locals(draw=double)
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef class RoundRobin(Router):
    cdef long long _turn
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef class LeastLoaded(Router):
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef class PrefixAware(RoundRobin):
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef long long _held_tokens(Replica replica, Replayed request)
