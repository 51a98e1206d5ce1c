import cython
from inferlab.serving.blocks cimport BlockPool
from inferlab.serving.decoders cimport Decoders
from inferlab.serving.request cimport Request
from inferlab.serving.waiting_line cimport WaitingLine
from inferlab.serving.work cimport Work

cdef class Scheduler:
    cdef readonly long long max_num_seqs, max_num_batched_tokens, max_tokens
    cdef readonly BlockPool pool
    cdef readonly bint has_lacked_memory, chunks_prefills, only_prefills
    cdef readonly WaitingLine waiting
    cdef readonly list[Request] running, incoming, batch, preempted
    cdef readonly Work work
    cdef readonly Decoders decoders
    cdef long long seated(self) noexcept
    cpdef bint can_ever_fit(self, Request request)
    cpdef add(self, Request request)
    cdef choose_kind_of_step(self)
    cdef count_decode_steps(self, long long steps)
    cdef long long token_budget(self)
    @cython.locals(request=Request)
    cpdef list[Request] schedule(self, bint may_admit=*)
    cdef bint can_admit(self, long long budget)
    cdef bint can_receive(self, Request request)
    cdef bint has_room_for(self, Request request)
    cdef bint _make_room(self, Request request, long long tokens)
    @cython.locals(victim=Request)
    cpdef Request preempt_newest(self)
    cpdef bint complete(self, Request request)
    cpdef accept(self, Request request, long long drafts)
    cpdef hand_out(self, Request request)
    cpdef release(self, Request request)
    cdef long long allowed_answer(self, Request request)
