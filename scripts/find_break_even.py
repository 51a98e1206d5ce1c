from inferlab.records.job import job_of
from inferlab.simulator.break_even import break_even
from inferlab.simulator.sources import basis_of_cell
from inferlab.simulator.tables import BREAK_EVEN

with job_of(globals()) as job:
    rows = break_even(job.read("trace"), basis_of_cell(job), job.spec["concurrency"])
    job.write("break_even", BREAK_EVEN, rows)
