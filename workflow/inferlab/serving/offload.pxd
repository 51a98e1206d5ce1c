from inferlab.serving.prefix_cache cimport PrefixCache
from inferlab.serving.request cimport Request
from inferlab.serving.span_index cimport SpanIndex

cdef class OffloadingCache(PrefixCache):
    cdef SpanIndex _host
    cdef double _token_s
    cpdef long long offloaded_tokens(self, Request request)
    cpdef admit(self, Request request)
    cpdef _free(self, Request request, long long findable_blocks)
