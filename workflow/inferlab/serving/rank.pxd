import cython
from inferlab.serving.blocks cimport BlockPool
from inferlab.serving.decoders cimport Decoders
from inferlab.serving.draws cimport DraftDraws
from inferlab.serving.outcomes cimport Outcomes
from inferlab.serving.request cimport Replayed, Request
from inferlab.serving.scheduler cimport Scheduler
from inferlab.serving.work cimport Work

@cython.final
cdef class Rank:
    cdef readonly Scheduler scheduler
    cdef readonly BlockPool pool
    cdef Outcomes _outcomes
    cdef DraftDraws _draws
    cdef Work work
    cdef Decoders decoders
    cdef bint _counts_decodes_together
    cdef list[Replayed] late
    cdef readonly long long held, just_ended, most_running
    cdef take(self, Replayed request, bint is_late)
    cpdef long long running(self)
    cpdef long long waiting(self)
    @cython.locals(request=Request)
    cdef bint schedule(self)
    @cython.locals(request=Replayed, batch=list)
    cdef complete(self, double started_s, double now_s, list[Replayed] ended)
    cdef _complete(self, Replayed request, double now_s, list[Replayed] ended)
