import cython
from inferlab.serving.request cimport Replayed

cdef double NEVER_S

@cython.final
cdef class ApiServer:
    cdef double _request_ms, _prompt_token_us, _last_ready_s, next_ready_s
    cdef list _free_s
    cdef object _requests
    @cython.locals(process=Py_ssize_t, free_s=double)
    cdef receive(self, Replayed request, double now_s)
    @cython.locals(request=Replayed, following=Replayed)
    cdef Replayed hand_over(self)
