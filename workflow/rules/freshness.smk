# What must run again, and what is checked before anything does.
import shutil

from inferlab.records.stamp import read_stamp


def stale_tables(jobs):
    for job in jobs:
        for table in job.output:
            if table.endswith(".parquet") and os.path.exists(table):
                inputs = [str(path) for path in job.input]
                if reason := FRESHNESS.why_stale(str(table), job.params.spec, job.params.code, inputs):
                    yield table, reason
    FRESHNESS.save()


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
        for job in dag.jobs:
            is_stamped = any(path.endswith(".parquet") for path in job.output)
            if is_stamped and all(map(os.path.exists, job.output)) and dag.forcefiles.isdisjoint(job.output):
                for path in await workflow.persistence.incomplete(job):
                    if path:
                        workflow.persistence.cleanup_metadata(path)
        await check_incomplete(dag)

    dag_class.check_incomplete = check_stamps_first


def prepare_run():
    from filelock import FileLock, Timeout

    from inferlab.pipeline.preflight import check_pending

    pending = [(job.rule.name, dict(job.wildcards.items())) for job in workflow.dag.needrun_jobs()]
    with one_message():
        # Unlike Snakemake's own lock, this one dies with its process: a killed run needs no --unlock.
        workflow.inferlab_lock = FileLock(".snakemake/inferlab.lock")
        try:
            workflow.inferlab_lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError("Another run is at work in this folder.") from error
        check_pending(CONFIG, pending, measures_here=workflow.local_exec)
    # Should this run fail, no report of the old tables may be left looking current.
    changing = {str(path) for job in workflow.dag.needrun_jobs() for path in job.output}
    if changing & {*REPORT_FILES, *reported_tables(), *tables_of_last_report()}:
        for path in REPORT_FILES:
            Path(path).unlink(missing_ok=True)
        shutil.rmtree("results/report/figures", ignore_errors=True)


def reported_tables():
    return [table for study in CONFIG.reported_studies() for table in REPORTED[study]]


def tables_of_last_report():
    return [entry["path"] for entry in (read_stamp(REPORT_FILES[1]) or {"inputs": []})["inputs"]]


if workflow.is_main_process:
    from snakemake.dag import DAG

    go_by_stamps(DAG)


onstart:
    prepare_run()


onsuccess:
    list(stale_tables(workflow.dag.jobs))  # reads the new stamps now, so the next run need not
