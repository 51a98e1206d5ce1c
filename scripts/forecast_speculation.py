from inferlab.records.job import job_of
from inferlab.studies.speculative.forecast import floor, forecast
from inferlab.studies.speculative.settings import Decoding
from inferlab.studies.speculative.tables import FLOOR, FORECAST

with job_of(globals()) as job:
    costs = job.read("cost_samples")
    job.write("forecast", FORECAST, forecast(job.read("agreement"), costs, job.setting("decoding", Decoding)))
    job.write("floor", FLOOR, floor(costs))
