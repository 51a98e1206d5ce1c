import cython
from libc.stdint cimport int64_t
from inferlab.serving.request cimport Replayed

@cython.final
cdef class Senders:
    cdef readonly long long count
    cdef readonly object rejections
    cdef const signed char[::1] _rejections
    cdef const double[::1] _arrival_s
    cdef const int64_t[::1] _prompt_tokens, _output_tokens, _reserved_blocks, _stated_hits
    cdef const int64_t[::1] _hashes, _first, _hash_count, _common, _salts
    cdef long long _hashes_a_span
    cdef double arrival_s(self, long long row)
    cdef bint is_rejected(self, long long row)
    cdef Replayed request(self, long long row)
    cdef list _prefix(self, long long row)
