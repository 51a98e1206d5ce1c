from inferlab.serving.request cimport Request

cdef class BlockPool:
    cdef public long long total, block_size, free
    cdef public double loading_s
    cpdef long long blocks_for(self, long long tokens)
    cpdef long long cached_tokens(self, Request request)
    cpdef long long offloaded_tokens(self, Request request)
    cpdef bint can_admit(self, Request request, long long spare_blocks=*)
    cpdef admit(self, Request request)
    cpdef bint grow(self, Request request, long long tokens)
    cpdef roll_back(self, Request request)
    cdef _take_back(self, long long blocks)
    cpdef offer(self, Request request, long long tokens)
    cpdef preempt(self, Request request)
    cpdef release(self, Request request)
