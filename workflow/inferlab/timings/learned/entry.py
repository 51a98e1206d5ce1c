"""Entries of `timings` with a `server` or a `log`, whose latency model is fitted to whole requests."""

import os
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import model_validator

from inferlab.architecture.gpu_names import card_taken
from inferlab.architecture.memory import Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.records.stamp import read_stamp
from inferlab.settings import FilePath, Name, Text
from inferlab.timings.entry import Entry
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.learned.settings import Fitting, Gating, LogSelection, Probing

if TYPE_CHECKING:
    import pandas as pd

    from inferlab.records.job import Job
    from inferlab.timings.learned.timings import LearnedTimings


class LearnedSource(Hosting, Gating, Entry):
    """What you know of the server to which a latency model is fitted."""

    priced_from = "costs"
    measured_tables: ClassVar[tuple[str, ...]]
    """Those that the fit reads."""

    model: Text | None = None
    """The server's model, which gives the context length and the size of a token's KV cache. In a log of several
    models, it also selects the rows."""

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        sizes = self.model_dump(include=Hosting.model_fields.keys() - {"speculates"}, exclude_defaults=True)
        if sizes and not self.model:
            raise ValueError(
                f"{min(sizes)} is used to work out the size of the KV cache, which needs a model too"
            )
        return self

    def fitting(self) -> Fitting:
        return Fitting(**self.model_dump(include=set(Fitting.model_fields)))

    def hosting(self) -> Hosting:
        return Hosting(**self.model_dump(include=set(Hosting.model_fields)))

    def traffic(self, name: str) -> str | None:
        """The trace of the questions that state none."""
        return None

    def daily_traffic(self, name: str) -> str | None:
        """The same for an autoscaler, which needs the quiet hours too."""
        return self.traffic(name)

    def reported(self, name: str) -> list[str]:
        """Its tables that the report reads."""
        tables = (*self.measured_tables, "costs", "fit", "held_out", "errors", "replicas")
        return [f"results/timings/{name}/{table}.parquet" for table in tables]

    @classmethod
    def tables(cls, name: str) -> dict[str, str]:
        return dict.fromkeys(("costs", "fit", "held_out"), f"timings/{name}")

    @classmethod
    def open(cls, job: "Job", name: str) -> "LearnedTimings":
        from inferlab.architecture.shape import ModelShape
        from inferlab.architecture.sizing import Sizing
        from inferlab.timings.learned.timings import LearnedTimings

        held_out = job.read("held_out") if job.input.get("held_out") else None
        return LearnedTimings.of(job.read("costs"), job.read("fit"), held_out).hosted(
            Hosting.model_validate((read_stamp(job.input.fit) or {})["spec"]["hosting"]),
            ModelShape.of(job.read("shape")) if job.input.get("shape") else None,
            Sizing.of(job.read("timed_sizing")) if job.input.get("timed_sizing") else None,
        )

    def taken_card(self) -> str | None:
        return card_taken(self.gpu or "")

    def check(self) -> None:
        if self.model and self.memory_gib():
            from inferlab.architecture.described import describe_model

            self.kv_tokens(describe_model(self.model)[1])

    def why_not(self, name: str, parallelism: Parallelism, precisions: Precisions) -> str | None:
        from inferlab.timings.learned.timings import why_not_one_server

        return why_not_one_server(parallelism)


class ServerSource(Probing, LearnedSource):
    """A latency model that is fitted to probes of a running server."""

    key = "server"
    origin = "a server"
    measured_tables = ("probes", "probing")

    server: Name
    """The server to probe: an entry of `servers`, or `embedded`."""

    def probing(self) -> dict[str, object]:
        return {
            "probing": self.model_dump(include=set(Probing.model_fields)),
            "limits": self.model_dump(include={"max_num_seqs", "max_num_batched_tokens"}),
        }


class LogSource(LogSelection, LearnedSource, Fitting):
    """A latency model that is fitted to a server's request log."""

    key = "log"
    origin = "a log"
    measured_tables = ("log",)

    log: FilePath
    """The measured requests: a table, a gateway's or a tracer's export, or the results of `vllm bench serve`,
    GuideLLM or AIPerf."""

    def files(self) -> list[str]:
        return [self.log]

    def traffic(self, name: str) -> str | None:
        return f"results/timings/{name}/log.parquet"

    def described_model(self) -> str | None:
        """A bare word beside no GPU can only select the log's rows."""
        is_a_name = self.model and "/" not in self.model and not os.path.exists(self.model)
        return None if is_a_name and not self.memory_gib() else self.model

    def read(self) -> "pd.DataFrame":
        from inferlab.formats.request_logs import read_log

        return read_log(self.log, self.loads, self.layout, self.model)
