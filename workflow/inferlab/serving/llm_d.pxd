import cython
from inferlab.serving.gauges cimport Gauges
from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed
from inferlab.serving.routers cimport Router
from inferlab.serving.span_index cimport SpanIndex

cdef double EQUAL
cdef long long MOST_MATCHED_TOKENS

cdef class LlmDLoad(Router):
    cdef list[Gauges] _gauges
    cdef double _prefix_weight, _queue_weight, _kv_weight
    cdef long long matched_tokens(self, Replayed request, Replica replica)
    @cython.locals(shortest=cython.longlong, longest=cython.longlong, equals=cython.longlong, best=double)
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef class LlmD(LlmDLoad):
    cdef list[SpanIndex] _indexes
    cdef long long matched_tokens(self, Replayed request, Replica replica)
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)

cdef class LlmDPrecise(LlmDLoad):
    cdef long long matched_tokens(self, Replayed request, Replica replica)
