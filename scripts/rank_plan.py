from inferlab.planning.ranking import costed, ranked, with_savings
from inferlab.planning.tables import ARCHITECTURES, FRONTIER, OPTIONS, RATES
from inferlab.records.job import job_of

with job_of(globals()) as job:
    options = ranked(job.read("winners"), job.spec["prices"])
    job.write("options", OPTIONS, options)
    job.write(
        "architectures", ARCHITECTURES, with_savings(job.read("alternatives"), options, job.spec["prices"])
    )
    job.write("frontier", FRONTIER, costed(job.read("sizes"), job.spec["prices"]))
    job.write("rates", RATES, costed(job.read("rate_sizes"), job.spec["prices"]))
