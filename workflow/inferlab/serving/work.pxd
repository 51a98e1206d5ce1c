cdef class Slice:
    cdef public long long scheduled, computed

cdef class Work:
    cdef public list[Slice] prefills, drafts, decodes, lasting
    cdef public long long grown, decode_count, decode_tokens, longest_decode, tokens, logit_rows
    cdef public bint is_beyond
    cpdef begin(self, long long lasting_count, long long lasting_tokens, long long longest)
    cpdef add_prefill(self, Slice prefill)
    cpdef add_draft(self, Slice draft)
    cpdef add_decode(self, Slice decode)
    cpdef long long decode_tokens_within(self, long long window)

cdef class StepTimer:
    cpdef double ms(self, Work work)
    cpdef double together_ms(self, list[Work] works)
