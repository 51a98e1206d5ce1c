from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed
from inferlab.serving.routers cimport LeastLoaded
from inferlab.serving.span_index cimport SpanIndex

cdef class CacheAware(LeastLoaded):
    cdef SpanIndex _tree
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)
