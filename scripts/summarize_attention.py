from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import layer_dimensions
from inferlab.formats.timing_tables import ATTENTION, WINDOWED
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.profile.analyze import attention_tables
from inferlab.timings.operators.device import TimedDevice

with job_of(globals()) as job:
    tables = attention_tables(job.read("samples"))
    dimensions = layer_dimensions(ModelShape.of(job.read("shape")))  # by which an import knows its model
    # From the measurement's stamp, since this job may run on another machine.
    memory_gib = TimedDevice.of(read_stamp(job.input.samples) or {}).recorded_gib
    job.write(
        "attention", ATTENTION, tables["attention"], dimensions=dimensions, device_memory_gib=memory_gib
    )
    job.write("windowed", WINDOWED, tables["windowed"], dimensions=dimensions)
