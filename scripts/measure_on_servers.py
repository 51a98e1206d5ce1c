from pathlib import Path

from inferlab.client.job_server import job_client
from inferlab.client.launch import connect
from inferlab.client.presence import describe_server
from inferlab.client.settings import configured_server
from inferlab.formats.prompts import read_prompts
from inferlab.pipeline.lookup import subject_of
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.records.stamp import digest
from inferlab.studies.speculative.measure_servers import ServerSweep
from inferlab.studies.speculative.settings import Decoding, Loads
from inferlab.studies.speculative.tables import SERVER_LOADS, SERVER_REQUESTS


async def measure(job: Job) -> None:
    decoding, loads = job.setting("decoding", Decoding), job.setting("loads", Loads)
    prompts = read_prompts(job.input.prompts, decoding.max_prompts, decoding.layout)
    levels = loads.levels(len(prompts), job.input.prompts)
    plain_server = configured_server(job.config, job.task["second_server"])
    assert plain_server is not None
    async with connect(plain_server, Path(job.log_path).with_suffix(".plain-server.log")) as plain:
        job.measures_on(device := await describe_server(plain))
        async with job_client(job) as speculating:
            sweep = ServerSweep(plain, speculating, prompts, decoding)
            requests, counts = await sweep.run(
                levels, loads.repeats, job.journal(), digest(subject_of(device))
            )
    job.write("requests", SERVER_REQUESTS, requests)
    job.write("loads", SERVER_LOADS, counts)


measure_unless_stored(globals(), measure)
