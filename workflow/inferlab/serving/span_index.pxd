import cython
from inferlab.serving.request cimport Request

@cython.final
@cython.no_gc
cdef class Entry:
    cdef long long tokens, owner

@cython.final
cdef class SpanIndex:
    cdef long long _room, _unnamed
    cdef object _entries
    cdef readonly long long owner
    @cython.locals(entry=Entry, end=cython.longlong, matched=cython.longlong)
    cpdef long long match(self, Request request)
    @cython.locals(entry=Entry, end=cython.longlong, start=cython.longlong, named=cython.longlong, spans=cython.longlong)
    cpdef add(self, Request request, long long tokens, long long owner=*)
    cdef _put(self, key, long long tokens, long long owner)
