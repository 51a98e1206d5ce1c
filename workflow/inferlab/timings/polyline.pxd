import cython

@cython.final
@cython.no_gc
cdef class Line:
    cdef double start, end, base, slope

@cython.final
cdef class Polyline:
    cdef list[Line] _lines
    cdef Line _last, _before
    cpdef double at(self, double size)
    cdef Line _line_at(self, double size)
