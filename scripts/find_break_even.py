from inferlab.records.job import job_of
from inferlab.scenario.sources import basis_of_cell
from inferlab.scenario.tables import BREAK_EVEN
from inferlab.search.break_even import break_even

with job_of(globals()) as job:
    rows = break_even(job.read("trace"), basis_of_cell(job), job.spec["concurrency"])
    job.write("break_even", BREAK_EVEN, rows)
