"""The server that a job was told to use: one from `servers`, or the embedded one."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.architecture.hub import PinnedModel
from inferlab.client.client import Client
from inferlab.client.identity import identify
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from inferlab.records.job import Job

if TYPE_CHECKING:  # it runs as another process; this import puts its code into the job's fingerprint
    import inferlab.engine.server.serve  # noqa: F401


def _embedded(job: Job) -> Server:
    order = {"folder": str(PinnedModel.of(job.read("model")).folder())}
    order |= {name: job.spec[name] for name in ("engine", "runtime")}
    command = [sys.executable, "-m", "inferlab.engine.server.serve", json.dumps(order), "{port}"]
    # A CPU can keep a queued request waiting for minutes.
    return Server(model=job.spec["engine"]["model"], flavor="inferlab", launch=command, stall_s=900)


def _configured(job: Job) -> Server:
    server = job.setting("server", Server)
    if not server.headers:
        return server
    # Their values are in no spec, which is stamped.
    typed = {str(name): entry for name, entry in job.config["servers"].items()}[job.spec["server_name"]]
    return Server.model_validate(typed)


@asynccontextmanager
async def job_client(job: Job) -> AsyncIterator[Client]:
    is_embedded = "server" not in job.spec
    server = _embedded(job) if is_embedded else _configured(job)
    async with connect(server, Path(job.log_path).with_suffix(".server.log")) as client:
        if is_embedded:
            facts = (await client.models(wait_s=30))[1]["data"][0]
            job.measures_on(facts["device"])
            client.server = client.server.model_copy(update={"gpus": facts["gpus"]})
        else:
            name, identity = f"{server.flavor} serving {server.model}", await identify(client)
            job.measures_on({"device": "server", "name": name, "identity": identity.facts})
        yield client
