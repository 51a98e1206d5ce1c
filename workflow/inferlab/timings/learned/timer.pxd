from inferlab.serving.work cimport Slice, StepTimer, Work
from inferlab.timings.polyline cimport Polyline

cdef class LearnedTimer(StepTimer):
    cdef Polyline _by_tokens
    cdef double _decoding, _decode, _chunk, _attention, _cached, _most_sequences, _most_tokens, _longest
    cpdef double ms(self, Work work)
    cdef double _attention_ms(self, Slice chunk, Work work)
