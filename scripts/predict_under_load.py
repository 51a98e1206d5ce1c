from inferlab.records.job import job_of
from inferlab.studies.speculative.predict_loads import predict_loads
from inferlab.studies.speculative.tables import LOAD_PREDICTIONS

with job_of(globals()) as job:
    tables = [job.read(name) for name in ("work", "costs", "agreement", "by_request")]
    job.write("predicted", LOAD_PREDICTIONS, predict_loads(*tables))
