from inferlab.engine.settings import SamplerSettings
from inferlab.formats.items import read_items
from inferlab.formats.prompts import read_prompt_file
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.records.tables import records
from inferlab.studies.sampling.answering import answer
from inferlab.studies.sampling.check_plan import plan_checks
from inferlab.studies.sampling.checked_sweep import CheckedSweep
from inferlab.studies.sampling.plan import cells_of
from inferlab.studies.sampling.settings import CheckSettings, Generating
from inferlab.studies.sampling.sweep import Rounds, Sweep
from inferlab.studies.sampling.tables import ANSWERS, CHECK_ANSWERS


def measure(job: Job) -> None:
    generating, checks = job.setting("generating", Generating), job.setting("checks", CheckSettings)
    samplers = dict(job.setting("samplers", list[tuple[str, SamplerSettings]]))
    prompts = read_prompt_file(job.input.prompts, generating.layout).prompts
    items = read_items(job.input.known_items, stated=checks.layout) if "known_items" in job.input else []
    cells = cells_of(prompts, generating)
    sweep = Sweep(cells, samplers, generating.stop_early, records(job.read("swept")))
    pools = plan_checks(prompts, items, generating, cells[0].length, job.spec["checks"]["max_pairs"])
    checked = CheckedSweep(sweep, pools, samplers, checks.margin_pct / 100, not generating.stop_early)
    if checked.next_round():  # or else there is no cure, and neither model nor server is needed
        answer(job, Rounds(checked.next_round, checked.take))
    job.write("settled", ANSWERS, sweep.answers(), cells=len(cells))
    job.write(
        "check_answers",
        CHECK_ANSWERS,
        checked.answers(CHECK_ANSWERS.names),
        pools=list(checked.sizes.items()),
    )


measure_unless_stored(globals(), measure)
