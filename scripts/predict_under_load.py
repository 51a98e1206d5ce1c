from inferlab.records.job import job_of
from inferlab.records.tables import as_frame
from inferlab.studies.speculative.predict_loads import forecast, predict_loads
from inferlab.studies.speculative.tables import FORECAST, LOAD_PREDICTIONS

with job_of(globals()) as job:
    lengths = job.read("runs")[["prompt_id", "prompt_tokens"]]
    tables = [job.read(name) for name in ("work", "costs", "agreement", "by_request")]
    predicted = as_frame(predict_loads(lengths, *tables), LOAD_PREDICTIONS)
    job.write("predicted", LOAD_PREDICTIONS, predicted)
    job.write("forecast", FORECAST, forecast(predicted))
