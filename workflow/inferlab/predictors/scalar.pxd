import cython

cdef int ADD, SUBTRACT, MULTIPLY, DIVIDE, GREATER, MAXIMUM, MINIMUM, CEILING

cdef class Value:
    cdef double value

@cython.final
cdef class Operation(Value):
    cdef int kind
    cdef Value left, right
    cdef inline work_out(self)

@cython.final
cdef class Term:
    cdef Value of
    cdef double number

@cython.final
cdef class Scalar:
    cdef dict _values
    cdef Value _chunk, _context, _decodes, _decode_tokens, _longest, _size
    cdef list[Operation] _operations, _by_decodes
    cdef list[Term] _weights, _limits
    cdef readonly bint is_beyond
    cpdef double ms(self, double chunk, double context, double decodes, double decode_tokens, double longest)
