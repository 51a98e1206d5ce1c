import cython
from inferlab.predictors.attention_cost cimport AttentionGroup
from inferlab.serving.work cimport StepTimer, Work

@cython.final
cdef class BySize:
    cdef object _function
    cdef dict _known
    cdef long long _size
    cdef double _ms
    cdef bint _is_beyond
    cdef double ms(self, long long size, Work work)

cdef class OperatorTimer(StepTimer):
    cdef list[AttentionGroup] _attention
    cdef BySize _by_tokens, _by_logits
    cpdef double ms(self, Work work)
    cpdef double without_attention_ms(self, Work work)

cdef class SharedExpertsTimer(StepTimer):
    cdef StepTimer _own
    cdef BySize _by_shared_tokens
    cpdef double ms(self, Work work)
    @cython.locals(tokens=cython.longlong)
    cpdef double together_ms(self, list[Work] works)
