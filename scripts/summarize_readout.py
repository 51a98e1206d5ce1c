from inferlab.records.job import job_of
from inferlab.records.tables import as_frame
from inferlab.studies.concurrency.analyze_readout import decisions, levels
from inferlab.studies.concurrency.load_summary import failures
from inferlab.studies.concurrency.settings import CONTROL
from inferlab.studies.concurrency.tables import DECISIONS, FAILURES, LEVELS

with job_of(globals()) as job:
    readout = job.read("readout")
    decided = as_frame(decisions(readout), DECISIONS)
    rows = levels(readout, job.read("readout_windows"), decided)
    job.write("decisions", DECISIONS, decided)
    job.write("levels", LEVELS, [row for row in rows if row["load"] != CONTROL])
    job.write("control", LEVELS, [row for row in rows if row["load"] == CONTROL])
    job.write("readout_failures", FAILURES, failures(readout))
