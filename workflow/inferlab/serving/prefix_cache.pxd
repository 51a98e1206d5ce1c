import cython
from inferlab.serving.blocks cimport BlockPool
from inferlab.serving.request cimport Request

@cython.final
@cython.no_gc
cdef class Run:
    cdef readonly object key
    cdef long long blocks, users, places

cdef class PrefixCache(BlockPool):
    cdef long long _queued
    cdef dict _cached, _shared
    cdef Run _last
    cdef object _queue
    @cython.locals(run=Run)
    cdef _evict(self)
    @cython.locals(tokens=cython.longlong)
    cdef long long _blocks_through(self, Request request, long long span)
    @cython.locals(run=Run, blocks=cython.longlong)
    cdef list[Run] _hits(self, Request request)
    cdef bint _may_hit(self, Request request)
    @cython.locals(run=Run)
    cpdef long long cached_tokens(self, Request request)
    @cython.locals(run=Run)
    cpdef bint can_admit(self, Request request, long long spare_blocks=*)
    @cython.locals(run=Run)
    cdef _take_hits(self, Request request)
    @cython.locals(run=Run, shared=list, first=Py_ssize_t, start=cython.longlong, end=cython.longlong, added=cython.longlong)
    cpdef offer(self, Request request, long long tokens)
    @cython.locals(run=Run)
    cdef _take_back(self, long long blocks)
    @cython.locals(run=Run, shared=list)
    cpdef _free(self, Request request, long long findable_blocks)
    cpdef admit(self, Request request)
    cpdef preempt(self, Request request)
    cpdef release(self, Request request)
    cdef _enqueue_unnamed(self, long long blocks)
    cdef _enqueue(self, Run run)
