from inferlab.records.job import job_of
from inferlab.studies.predictor.measure import compare_candidates
from inferlab.studies.predictor.settings import Ablation
from inferlab.studies.predictor.tables import FITS, PREDICTIONS

with job_of(globals()) as job:
    settings = job.setting("ablation", Ablation)
    fits, predictions = compare_candidates(job.wildcards.timings, job.read("attention"), settings)
    job.write("fits", FITS, fits)
    job.write("predictions", PREDICTIONS, predictions)
