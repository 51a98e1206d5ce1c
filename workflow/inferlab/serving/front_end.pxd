import cython
from inferlab.serving.request cimport Replayed
from inferlab.serving.waiting_line cimport WaitingLine

cdef double NEVER_S

@cython.final
cdef class ApiServer:
    cdef double _request_ms, _prompt_token_us, _output_token_s, next_ready_s, streamed_s
    cdef list _free_s
    cdef WaitingLine _requests
    @cython.locals(process=Py_ssize_t, free_s=double)
    cdef receive(self, Replayed request, double now_s)
    cdef void stream(self, long long tokens, double now_s) noexcept
    cdef Replayed _at(self, long long place)
    cdef Replayed hand_over(self)
