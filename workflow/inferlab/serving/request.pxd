from inferlab.serving.work cimport Slice

cdef class Request(Slice):
    cdef public long long prompt_tokens, max_new_tokens, length, blocks, reserved_blocks
    cdef public long long preemptions, prefix_hit_tokens, drafts
    cdef public list prefix
    cpdef bint is_decoding(self)
    cpdef long long drafted(self, long long tokens)
    cpdef long long room_for_drafts(self)

cdef class Replayed(Request):
    cdef public long long row
    cdef public double ready_s
