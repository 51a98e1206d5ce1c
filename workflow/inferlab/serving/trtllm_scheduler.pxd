import cython
from inferlab.serving.request cimport Request
from inferlab.serving.scheduler cimport Scheduler

cdef class TrtllmScheduler(Scheduler):
    @cython.locals(running=Request, spare_blocks=cython.longlong)
    cdef bint has_room_for(self, Request request)
    cdef long long _blocks_owed(self, Request request, long long held)
