from inferlab.client.job_server import job_client
from inferlab.formats.items import read_items
from inferlab.formats.settings import FileLayout
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.concurrency.measure_readout import measure_readout
from inferlab.studies.concurrency.tables import READOUT, WINDOWS


async def measure(job: Job) -> None:
    items = read_items(job.input.item_file, job.spec["max_items"], job.setting("layout", FileLayout | None))
    async with job_client(job) as client:
        readout, windows = await measure_readout(
            client, items, job.spec["levels"], job.spec["top_logprobs"], job.journal()
        )
    job.write("readout", READOUT, readout)
    job.write("readout_windows", WINDOWS, windows)


measure_unless_stored(globals(), measure)
