import cython
from inferlab.serving.work cimport Work
from inferlab.timings.polyline cimport Polyline

cdef long long NO_WINDOW, QUERY_TILE, FA2_TILE

@cython.final
cdef class AttentionLayers:
    cdef readonly long long count
    cdef readonly object decoding, prefilling
    cdef long long _window, _read_window, _token_pairs
    cdef double _most_tokens, _most_pairs, _filling_queries, _prefill_calls
    cdef Polyline _alone, _by_pairs
    cdef list _together
    cpdef double ms(self, Work work)
    cdef double _decode_ms(self, Work work, long long readers)
    @cython.locals(curve=Polyline)
    cdef Polyline _together_of(self, long long readers)
    cdef double _pairs_up_to(self, long long length) noexcept
    cdef double _prefill_pairs(self, Work work)
    cdef double _fa2_pairs(self, Work work, long long readers, double prefill_pairs)

cdef long long _read_tokens(Work work, long long window)
cdef long long _longest_read(Work work)
