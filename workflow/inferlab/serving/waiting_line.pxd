import cython
from inferlab.serving.request cimport Request

cdef long long LEAST_DROPPED

@cython.final
cdef class WaitingLine:
    cdef list _requests
    cdef long long _gone
    cdef readonly long long count
    cpdef Request at(self, long long place)
    cpdef append(self, Request request)
    cpdef insert(self, long long place, Request request)
    cpdef Request take_first(self)
