"""The device of a job, checked and entered in its stamp."""

from inferlab.hardware.device import Device, open_device
from inferlab.records.job import Job
from inferlab.settings import Runtime


def open_job_device(job: Job, is_timed: bool = True) -> Device:
    device = open_device(job.setting("runtime", Runtime))
    if is_timed:
        device.require_unshared()
    job.measures_on(device.describe())
    return device
