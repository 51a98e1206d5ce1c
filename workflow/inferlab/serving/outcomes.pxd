import cython
from inferlab.serving.request cimport Replayed

@cython.final
cdef class Allowance:
    cdef double ttft_s, tpot_s, e2e_s
    cdef long long misses

@cython.final
cdef class Outcomes:
    cdef readonly dict columns
    cdef double[::1] _arrival_s, _queued_s, _ttft_s, _e2e_s
    cdef int[::1] _preemptions, _hit_tokens
    cdef const unsigned char[::1] _is_counted
    cdef list[Allowance] _allowances
    cdef readonly bint has_failed
    cdef arrives(self, long long row, double now_s)
    cdef is_scheduled(self, Replayed request, double now_s)
    cdef gets_first_token(self, Replayed request, double now_s)
    cdef ends(self, Replayed request, double now_s)
    cdef is_rejected(self, long long row)
    cdef _misses(self, long long row, Allowance allowance)
