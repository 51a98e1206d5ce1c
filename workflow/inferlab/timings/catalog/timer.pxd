from inferlab.serving.work cimport StepTimer, Work
from inferlab.timings.catalog.layers cimport AttentionLayers
from inferlab.timings.polyline cimport Polyline

cdef class CatalogTimer(StepTimer):
    cdef Polyline _by_tokens, _by_logits, _by_shared_tokens
    cdef list[AttentionLayers] _attention
    cdef double _layers_ms, _sample_ms, _state_ms
    cdef double _step_ms, _sequence_ms, _admission_ms, _eager_ms, _piecewise_ms
    cdef bint _is_async, _has_full_graphs, _has_graphs_with_prefills
    cdef long long _most_graph_tokens, _most_tokens
    cpdef double ms(self, Work work)
    cpdef double together_ms(self, list[Work] works)
    cdef double _own_ms(self, Work work)
    cdef double _host_ms(self, Work work)
    cdef double _whole_ms(self, double gpu_ms, double host_ms, long long tokens, long long prefills) noexcept

cdef long long _sequences(Work work)
