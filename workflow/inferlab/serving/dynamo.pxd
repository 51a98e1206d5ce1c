import cython
from inferlab.serving.replica cimport Replica
from inferlab.serving.request cimport Replayed
from inferlab.serving.routers cimport Router

cdef double HOST_CREDIT

@cython.final
cdef class Books:
    cdef Replica replica
    cdef list[Replayed] _ended
    cdef object _prefilling
    cdef dict _users
    cdef long long prefill_tokens, active_tokens
    cdef update(self, double now_s)
    @cython.locals(shared=cython.longlong, end=cython.longlong)
    cdef long long new_tokens(self, Replayed request)
    cdef add(self, Replayed request, long long prefill_tokens)
    @cython.locals(shared=cython.longlong, end=cython.longlong, before=cython.longlong)
    cdef long long _count(self, Replayed request, long long change)

cdef class DynamoKv(Router):
    cdef list[Books] _books
    @cython.locals(
        chosen_prefill=cython.longlong, least=cython.longlong, equals=cython.longlong,
        prefill=cython.longlong, credit=cython.longlong,
    )
    cpdef Replica pick(self, Replayed request, list[Replica] replicas, double now_s)
