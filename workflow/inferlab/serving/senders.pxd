import cython
from libc.stdint cimport int64_t
from inferlab.serving.request cimport Replayed

@cython.final
cdef class Senders:
    cdef readonly long long count
    cdef readonly object rejections
    cdef const signed char[::1] _rejections, _follows
    cdef const double[::1] _arrival_s, _think_s
    cdef const int64_t[::1] _prompt_tokens, _output_tokens, _reserved_blocks, _stated_hits
    cdef const int64_t[::1] _sessions, _next_turns, _hashes, _ends, _first, _hash_count, _common, _salts
    cdef list _even_ends
    cdef readonly bint has_later_turns
    cdef double arrival_s(self, long long row)
    cdef bint is_rejected(self, long long row)
    cdef bint follows_an_answer(self, long long row)
    cdef long long next_turn(self, long long row)
    cdef double think_s(self, long long row)
    cpdef Replayed request(self, long long row)
    cdef _name_spans(self, Replayed request)
