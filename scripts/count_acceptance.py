from inferlab.records.acceptance import COUNTS
from inferlab.records.job import job_of
from inferlab.studies.speculative.by_request import by_request
from inferlab.studies.speculative.settings import Decoding

with job_of(globals()) as job:
    job.write("by_request", COUNTS, by_request(job.read("agreement"), job.setting("decoding", Decoding)))
