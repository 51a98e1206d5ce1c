import cython
from inferlab.serving.blocks cimport BlockPool
from inferlab.serving.decoders cimport Decoders
from inferlab.serving.draws cimport DraftDraws
from inferlab.serving.outcomes cimport Outcomes
from inferlab.serving.request cimport Replayed
from inferlab.serving.scheduler cimport Scheduler
from inferlab.serving.waiting_line cimport WaitingLine
from inferlab.serving.work cimport Work

@cython.final
cdef class Rank:
    cdef readonly Scheduler scheduler
    cdef readonly BlockPool pool
    cdef Outcomes _outcomes
    cdef DraftDraws _draws
    cdef Work work
    cdef Decoders decoders
    cdef bint _counts_decodes_together, _only_prefills_them, _reruns_last_token, _gets_prefills_at_once
    cdef list[Replayed] late, _placed
    cdef WaitingLine _unplaced, _landed
    cdef readonly long long held, just_ended, most_running
    cdef take(self, Replayed request, bint is_late)
    cdef enqueue(self, Replayed request, bint is_late)
    cpdef long long running(self)
    cpdef long long waiting(self)
    @cython.locals(request=Replayed, batch=list)
    cdef bint schedule(self, double now_s)
    cdef bint _asks_for_more(self)
    cdef _add_work(self, Replayed request)
    cdef _place(self, Replayed request)
    @cython.locals(request=Replayed)
    cdef _seat_landed(self, double now_s)
    cdef skip(self, long long steps)
    @cython.locals(request=Replayed, batch=list)
    cdef complete(self, double started_s, double now_s, list[Replayed] ended)
    cdef _complete(self, Replayed request, double now_s, list[Replayed] ended)
