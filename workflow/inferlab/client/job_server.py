"""The server that a job was told to use: one from `servers`, or the embedded one."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from inferlab.architecture.hub import PinnedModel
from inferlab.client.client import Client
from inferlab.client.launch import connect
from inferlab.client.presence import describe_server
from inferlab.client.settings import Server, configured_server
from inferlab.records.job import Job


def _embedded(job: Job) -> Server:
    order = {"folder": str(PinnedModel.of(job.read("model")).folder())}
    order |= {name: job.spec[name] for name in ("engine", "runtime")}
    command = [sys.executable, "-m", "inferlab.engine.server.serve", json.dumps(order), "{port}"]
    # A CPU can keep a queued request waiting for minutes.
    return Server(model=job.spec["engine"]["model"], flavor="inferlab", launch=command, stall_s=900)


@asynccontextmanager
async def job_client(job: Job) -> AsyncIterator[Client]:
    server = configured_server(job.config, job.task["server"])
    async with connect(server or _embedded(job), Path(job.log_path).with_suffix(".server.log")) as client:
        if server is None:
            facts = (await client.models(wait_s=30))[1]["data"][0]
            job.measures_on(facts["device"])
            client.server = client.server.model_copy(update={"gpus": facts["gpus"]})
        else:
            job.measures_on(await describe_server(client))
        yield client
