from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import drafter_of, timings_of
from inferlab.scenario.trace import prepare_trace, resized
from inferlab.scenario.traffic import Traffic
from inferlab.studies.replay.analyze import as_measured, reading_of
from inferlab.studies.replay.metered import as_metered
from inferlab.studies.replay.tables import CURVE, DOUBLED, HEADROOM, SCENARIOS
from inferlab.studies.replay.what_if import explore

with job_of(globals()) as job:
    traffic, source = job.setting("workload", Traffic), job.input.get("file")
    deployment, objectives = job.setting("deployment", Deployment), job.setting("objectives", Objectives)
    trace = prepare_trace(source, traffic, job.spec["log_loads"])
    timings, drafter = timings_of(job, job.spec["timings"]), drafter_of(job, deployment.speculation)
    today = Scenario.of(timings, deployment, Demand.of(trace, traffic, source), objectives, drafter)
    for device in today.catalog_devices():
        job.measures_on(device)
    long_prompts = Demand.of(
        resized(trace, Traffic(prompt_scale=2, cap_tokens=traffic.cap_tokens)),
        traffic.model_copy(update={"prompt_scale": 2 * traffic.prompt_scale}),
        source,
    )
    answers = explore(
        today,
        job.spec["traffic_multiples"],
        job.spec["fleet_sizes"],
        job.spec["price_per_gpu_hour"],
        long_prompts,
        records(job.read("peak"))[0] if "peak" in job.input else None,
    )
    answers.headroom[0] |= as_measured(trace, objectives) | reading_of(trace)
    if "histograms" in job.input:
        metrics = job.read("scraped"), job.read("histograms"), job.read("timeline")
        answers.headroom[0] |= as_metered(*metrics, objectives)
    job.write("headroom", HEADROOM, answers.headroom)
    job.write("scenarios", SCENARIOS, answers.scenarios)
    job.write("doubled", DOUBLED, answers.doubled)
    job.write("curve", CURVE, answers.curve)
