from inferlab.serving.work cimport StepTimer, Work
from inferlab.timings.catalog.layers cimport AttentionLayers
from inferlab.timings.polyline cimport Polyline

cdef class CatalogTimer(StepTimer):
    cdef Polyline _by_tokens, _by_logits, _by_shared_tokens
    cdef list[AttentionLayers] _attention
    cdef double _layers_ms, _sequence_ms, _eager_ms, _large_step_factor
    cdef long long _most_graph_tokens, _most_tokens
    cpdef double ms(self, Work work)
    cpdef double together_ms(self, list[Work] works)
    cdef double _own_ms(self, Work work)
    cdef double _whole_ms(self, double ms, long long tokens) noexcept
