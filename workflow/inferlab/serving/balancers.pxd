import cython
from inferlab.serving.gauges cimport Gauges, Reading

cdef double FULL_CACHE_WEIGHT, ROOMY_USAGE
cdef long long WAITING_WEIGHT

cdef class Balancer:
    cdef long long _picks
    cpdef long long pick(self, list[Gauges] gauges, list in_flight, double now_s)

cdef class FewestInFlight(Balancer):
    cpdef long long pick(self, list[Gauges] gauges, list in_flight, double now_s)

cdef class VllmBalancer(Balancer):
    cdef dict _picked
    cdef double _next_refresh_s
    @cython.locals(count=cython.longlong, chosen=cython.longlong, picked=cython.longlong, least=double)
    cpdef long long pick(self, list[Gauges] gauges, list in_flight, double now_s)
    cdef long long _rotation(self, long long count)
    cdef double _burden(self, Reading seen, long long waiting, long long in_flight)

cdef class RotatingVllmBalancer(VllmBalancer):
    cdef long long _rotation(self, long long count)

cdef class CacheMindedVllmBalancer(RotatingVllmBalancer):
    cdef double _burden(self, Reading seen, long long waiting, long long in_flight)
