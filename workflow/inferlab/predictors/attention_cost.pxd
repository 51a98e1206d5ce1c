import cython
from inferlab.predictors.scalar cimport Scalar
from inferlab.serving.work cimport Slice, Work

@cython.final
cdef class AttentionGroup:
    cdef Scalar _prefill, _decode, _mixed
    cdef long long _most_cached
    cdef bint _bounds_mixed_steps
    cdef double _launch_ms
    cdef readonly double other_prefills_ms
    @cython.locals(verified=Slice, draft=Slice, chunks=list)
    cpdef double ms(self, Work work)
    cdef double _alone_ms(self, Slice chunk)
    cdef double _with_prefills_ms(self, list[Slice] chunks, long long count, long long total, long long longest, Work work)
