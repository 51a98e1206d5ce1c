import cython
from inferlab.serving.blocks cimport BlockPool
from inferlab.serving.request cimport Request
from inferlab.serving.waiting_line cimport WaitingLine

cdef class Scheduler:
    cdef readonly long long max_num_seqs, max_num_batched_tokens
    cdef readonly BlockPool pool
    cdef readonly bint has_lacked_memory
    cdef readonly WaitingLine waiting
    cdef readonly list[Request] running, batch, preempted
    cpdef bint can_ever_fit(self, Request request)
    cpdef add(self, Request request)
    @cython.locals(request=Request)
    cpdef list[Request] schedule(self, long long beside=*, bint may_admit=*)
    cpdef bint can_admit(self, long long beside)
    cdef bint _make_room(self, Request request, long long tokens)
    @cython.locals(victim=Request)
    cpdef Request preempt_newest(self)
    cpdef bint complete(self, Request request)
    cpdef accept(self, Request request, long long drafts)
    cpdef hand_out(self, Request request)
