# What must run again, and what is checked before anything does.
import atexit

from inferlab.pipeline.freshness import Staleness
from inferlab.pipeline.measurements import (
    CHECKED_RULES,
    MEASURING_RULES,
    PROTECTED_RULES,
    Measurement,
    hold_tables,
    is_kept,
    refuse_other_devices,
)
from inferlab.pipeline.progress import ANNOUNCE, PLAN_MARK, PlannedJob
from inferlab.records import previous
from inferlab.records.outdated_report import set_report_aside
from inferlab.records.stamp import read_stamp

WHY_STALE = {}


def stale_tables(jobs):
    for job in jobs:
        for table in map(str, job.output):
            if table.endswith(".parquet") and os.path.exists(table):
                causes = FRESHNESS.staleness(
                    table, job.params.spec, job.params.code, list(map(str, job.input))
                )
                only_code = causes == [Staleness.CODE]
                if causes and not (only_code and is_kept(CONFIG, job.rule.name, table)):
                    reason = " and ".join(causes)
                    if only_code and job.rule.name in MEASURING_RULES:
                        reason += " (`--config keep_measurements=true` would keep it)"
                    yield table, reason
    FRESHNESS.save()


def measured_for_check(dag):
    """A server can change while its settings here do not, so `check` takes no stored measurement."""
    pending = [job for job in dag.jobs if job.rule.name == "check"]
    while pending:
        job = pending.pop()
        if job.rule.name.removesuffix("_named") in CHECKED_RULES:
            yield str(job.output[0])
        else:
            pending += [
                each
                for each in dag.dependencies[job]
                if str(each.output[0]).startswith("results/concurrency/")
            ]


def rerun_after_new_inputs(dag):
    """A protected job's inputs are `ancient`, so that copying a folder reruns nothing.

    Snakemake would then pass over it, and all that follows it, even when such an input is made again. So the
    graph's edges get the same files without the flag.
    """
    for job in dag.jobs:
        for user, files in dag.depending[job].items():
            if user.rule.name in PROTECTED_RULES:
                dag.depending[job][user] = {file for file in job.output if file in files}


def ignore_metadata_of_protected_jobs(persistence):
    """Their stamps alone decide, or a changed `code` param would repeat a measurement that the user keeps."""

    def unless_protected(changed):
        return lambda job, *args, **options: (
            () if job.rule.name in PROTECTED_RULES else changed(job, *args, **options)
        )

    for trigger in ("params_changed", "input_changed", "software_stack_changed"):
        setattr(persistence, trigger, unless_protected(getattr(persistence, trigger)))


def go_by_stamps(dag_class):
    """Snakemake sees edits only through .snakemake/, skips a missing table whose products exist, and
    repeats a job that was killed after its last table was written.

    A table's stamp has none of these gaps. There is no public way to force a job once the graph is built,
    so this wraps the method that runs just before Snakemake decides what to do.
    """
    check_incomplete = dag_class.check_incomplete

    async def check_stamps_first(dag):
        with one_message():
            for table, reason in stale_tables(dag.jobs):
                logger.info(f"{table} is stale: {reason}.")
                dag.forcefiles.add(table)
                WHY_STALE[table] = reason
        dag.forcefiles.update(measured_for_check(dag))
        rerun_after_new_inputs(dag)
        ignore_metadata_of_protected_jobs(workflow.persistence)
        for job in dag.jobs:
            is_stamped = any(path.endswith(".parquet") for path in job.output)
            if is_stamped and all(map(os.path.exists, job.output)) and dag.forcefiles.isdisjoint(job.output):
                for path in await workflow.persistence.incomplete(job):
                    if path:
                        workflow.persistence.cleanup_metadata(path)
        await check_incomplete(dag)

    dag_class.check_incomplete = check_stamps_first


def measurements_of(jobs):
    named = set(map(str, workflow.dag_settings.forcerun))
    return [
        Measurement(
            tables=list(map(str, job.output)),
            spec=job.params.spec,
            may_replace=CONFIG.replace_measurements or not named.isdisjoint([job.rule.name, *job.output]),
        )
        for job in jobs
        if job.rule.name in MEASURING_RULES
    ]


def lock_the_folder():
    """Unlike Snakemake's own lock, this one dies with its process: a killed run needs no --unlock."""
    from filelock import FileLock, Timeout

    lock = FileLock(".snakemake/inferlab.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError("Another run is at work in this folder.") from error
    atexit.register(lock.release)


def prepare_run():
    from inferlab.pipeline.preflight import check_pending

    jobs = list(workflow.dag.needrun_jobs())
    with one_message():
        lock_the_folder()
        if workflow.local_exec:
            refuse_other_devices(measurements_of(jobs))
        pending = [(job.rule.name, dict(job.wildcards.items())) for job in jobs]
        check_pending(CONFIG, pending, measures_here=workflow.local_exec)
    hold_tables(measurements_of(jobs))
    for table in measured_for_check(workflow.dag):
        previous.journal_of(table).unlink(missing_ok=True)
    atexit.register(restore_measurements, [table for each in measurements_of(jobs) for table in each.tables])
    # Should this run fail, no report of the old tables may be left looking current.
    changing = {str(path) for job in jobs for path in job.output}
    if changing & {*REPORT_FILES, *(tables_of_last_report() or reported_tables())}:
        set_report_aside(Path("results"))
    if os.environ.get(ANNOUNCE):
        announce(jobs)


def announce(jobs):
    """For `inferlab run`."""
    planned = [
        PlannedJob(job.rule.name, list(job.wildcards), job.rule.docstring, why_it_runs(job))._asdict()
        for job in sorted(jobs, key=lambda job: (job.rule.name, list(job.wildcards)))
    ]
    print(PLAN_MARK + canonical_json(planned), file=sys.stderr, flush=True)


def why_it_runs(job):
    if not all(map(os.path.exists, job.output)):
        return "not measured yet"
    if reason := next(filter(None, map(WHY_STALE.get, map(str, job.output))), None):
        return reason
    return "asked for" if workflow.dag.reason(job).forced else "an input will change"


def restore_measurements(tables):
    for table in tables:
        previous.restore(table)


def tables_of_last_report():
    """With those that they were made from."""
    found, pending = set(), [REPORT_FILES[1]]
    while pending:
        inputs = {entry["path"] for entry in (read_stamp(pending.pop()) or {"inputs": []})["inputs"]}
        pending += inputs - found
        found |= inputs
    return found


def todays_code():
    """By which the report tells the measurements that were kept."""
    if not CONFIG.keep_measurements:
        return {}
    scripts = {rule.removesuffix("_named") for rule in PROTECTED_RULES} | {"generate_answers_remotely"}
    codes = [code(script) for script in sorted(scripts)]
    return {"today": {"measuring_rules": sorted(MEASURING_RULES), "codes": codes}}


if workflow.is_main_process:
    from snakemake.dag import DAG

    go_by_stamps(DAG)


onstart:
    prepare_run()


onsuccess:
    list(stale_tables(workflow.dag.jobs))  # reads the new stamps now, so the next run need not
