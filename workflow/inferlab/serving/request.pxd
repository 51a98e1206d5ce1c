from inferlab.serving.work cimport Slice

cdef long long NO_SESSION
cdef double NOT_YET_S

cdef class Request(Slice):
    cdef public long long prompt_tokens, max_new_tokens, length, blocks, reserved_blocks
    cdef public long long preemptions, prefix_hit_tokens, drafts, shared_blocks
    cdef public list prefix, prefix_ends
    cpdef bint is_decoding(self)
    cpdef long long drafted(self, long long tokens)
    cpdef long long room_for_drafts(self)

cdef class Replayed(Request):
    cdef public long long row, session, rank
    cdef public bint is_prefilled_elsewhere
    cdef public double ready_s, first_token_s, ended_s
