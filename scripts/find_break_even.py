from inferlab.records.job import job_of
from inferlab.scenario.sources import scenario_of_cell
from inferlab.scenario.tables import BREAK_EVEN
from inferlab.search.break_even import break_even

with job_of(globals()) as job:
    job.write("break_even", BREAK_EVEN, break_even(scenario_of_cell(job)))
