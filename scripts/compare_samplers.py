from inferlab.engine.settings import SamplerSettings
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import records
from inferlab.studies.sampling.analyze import checks_of
from inferlab.studies.sampling.analyze_checks import check_rows
from inferlab.studies.sampling.analyze_sweep import Comparison
from inferlab.studies.sampling.check_plan import PoolSize
from inferlab.studies.sampling.tables import CHECKS, COSTS, OUTCOME, POPULATIONS, RATES

with job_of(globals()) as job:
    samplers = dict(job.setting("samplers", list[tuple[str, SamplerSettings]]))
    cells = (read_stamp(job.input.settled) or {})["cells"]
    sizes = {name: PoolSize(*size) for name, size in (read_stamp(job.input.check_answers) or {})["pools"]}
    checks = checks_of(records(job.read("checked")), sizes, samplers, job.spec["margin_pct"] / 100)
    comparison = Comparison(job.read("generations"), samplers, cells, checks)
    job.write("checks", CHECKS, check_rows(checks))
    job.write("rates", RATES, comparison.rates())
    job.write("populations", POPULATIONS, comparison.populations())
    job.write("costs", COSTS, comparison.costs(job.spec["flavor"]))
    job.write("outcome", OUTCOME, [comparison.outcome()])
