import cython
from inferlab.serving.work cimport Slice, StepTimer, Work

cdef class ScaledTimer(StepTimer):
    cdef StepTimer _timer
    cdef double _factor
    cpdef double ms(self, Work work)
    cpdef double together_ms(self, list[Work] works)

cdef class SpeculativeTimer(StepTimer):
    cdef StepTimer _target, _drafter
    cdef double _behind_share
    cdef Work _pass
    cpdef double ms(self, Work work)
    cpdef double together_ms(self, list[Work] works)

@cython.locals(behind=cython.longlong)
cpdef bint fill_draft_pass(Work draft_pass, Work work, long long position, double behind_share)
