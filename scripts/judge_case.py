from inferlab.records.job import job_of
from inferlab.scenario.sources import timings_of
from inferlab.studies.dissect.analyze import analyze_case
from inferlab.studies.dissect.settings import Case
from inferlab.studies.dissect.tables import LATENCY, RULES, SUMMARY

with job_of(globals()) as job:
    tables = {name: job.read(name) for name in job.input if name != "case"}
    case = job.setting("case", Case)
    timings = timings_of(job, case.deployment.timings) if case.deployment.timings else None
    summary, latencies, rules = analyze_case(case, tables, timings)
    job.write("summary", SUMMARY, [summary | {"case": job.wildcards.case}])
    job.write("latency", LATENCY, latencies)
    job.write("verdicts", RULES, rules)
