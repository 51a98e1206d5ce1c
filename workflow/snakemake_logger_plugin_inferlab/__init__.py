"""Snakemake's logger plugin `inferlab`, through which `inferlab run` follows a run's jobs.

Every Snakemake on this Python imports it at its start, so it imports nothing of inferlab until it is used.
"""

from logging import LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent


class LogHandler(LogHandlerBase):
    # Snakemake's own output goes on beside it, and is what the run's log keeps.
    writes_to_stream = writes_to_file = needs_rulegraph = False
    has_filter = has_formatter = True

    def __post_init__(self) -> None:
        from inferlab.pipeline.stopping import end_with_parent

        end_with_parent()

    def emit(self, record: LogRecord) -> None:
        from inferlab.records.events import announce

        fields = vars(record)
        match fields.get("event"):
            case _ if self.common_settings.dryrun:
                return
            case LogEvent.WORKFLOW_STARTED:
                announce("began")
            case LogEvent.RUN_INFO if "stats" in fields:
                announce("counted", fields["stats"]["total"])
            case LogEvent.JOB_INFO:
                names = [value for _, value in sorted(fields["wildcards"].items())]
                announce("started", [fields["jobid"], fields["rule_name"], names])
            case LogEvent.JOB_FINISHED:
                announce("finished", fields["job_id"])
