from inferlab.engine.settings import SamplerSettings
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.sampling.analyze_sweep import Comparison
from inferlab.studies.sampling.tables import COSTS, OUTCOME, POPULATIONS, RATES

with job_of(globals()) as job:
    samplers = dict(job.setting("samplers", list[tuple[str, SamplerSettings]]))
    cells = (read_stamp(job.input.swept) or {})["cells"]
    comparison = Comparison(job.read("generations"), samplers, cells)
    job.write("rates", RATES, comparison.rates())
    job.write("populations", POPULATIONS, comparison.populations())
    job.write("costs", COSTS, comparison.costs(job.spec["flavor"]))
    job.write("outcome", OUTCOME, [comparison.outcome()])
