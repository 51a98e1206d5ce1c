import cython

@cython.final
cdef class DraftDraws:
    cdef long long _k
    cdef list _by_position, _drafting
    cdef object _draw
    @cython.locals(drafting=double)
    cpdef long long next_drafts(self, long long row, long long room)
    @cython.locals(by_position=list, draw=double, chance=double)
    cpdef long long accepted(self, long long row, long long drafted)
