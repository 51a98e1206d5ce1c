from inferlab.records.job import job_of
from inferlab.studies.speculative.analyze import acceptance, divergences, summary
from inferlab.studies.speculative.analyze_loads import under_load
from inferlab.studies.speculative.floor import floor
from inferlab.studies.speculative.tables import ACCEPTANCE, DIVERGENCES, FLOOR, SUMMARY, UNDER_LOAD

with job_of(globals()) as job:
    runs, rounds, costs, temperature = (
        job.read("runs"),
        job.read("rounds"),
        job.read("costs"),
        job.spec["temperature"],
    )
    table = under_load(
        runs, job.read("requests"), job.read("steps"), costs, job.read("predicted"), temperature
    )
    job.write("under_load", UNDER_LOAD, table)
    job.write("summary", SUMMARY, summary(runs, rounds, table))
    job.write("acceptance", ACCEPTANCE, acceptance(rounds, temperature))
    job.write("divergences", DIVERGENCES, divergences(runs, temperature))
    job.write("floor", FLOOR, floor(job.read("reads"), costs))
