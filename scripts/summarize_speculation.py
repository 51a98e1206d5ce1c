from inferlab.records.job import job_of
from inferlab.studies.speculative.analyze import acceptance, divergences, summary, with_forecast
from inferlab.studies.speculative.tables import ACCEPTANCE, DIVERGENCES, SUMMARY

with job_of(globals()) as job:
    runs, rounds, temperature = job.read("runs"), job.read("rounds"), job.spec["temperature"]
    job.write("summary", SUMMARY, with_forecast(summary(runs, rounds, temperature), job.read("forecast")))
    job.write("acceptance", ACCEPTANCE, acceptance(rounds, temperature))
    job.write("divergences", DIVERGENCES, divergences(runs, temperature))
