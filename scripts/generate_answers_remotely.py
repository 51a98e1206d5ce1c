import asyncio
from functools import partial

import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.client.job_server import job_client
from inferlab.engine.settings import SamplerSettings
from inferlab.engine.tokenizer import Tokenizer
from inferlab.formats.prompts import read_prompts
from inferlab.records.job import Job, job_of
from inferlab.studies.sampling.measure_remotely import generate_remotely
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.tables import ANSWERS


async def generate(job: Job) -> None:
    generating, sampler = job.setting("generating", Generating), job.setting("sampler", SamplerSettings)
    cells = plan_cells(read_prompts(job.input.prompts, generating.max_prompts), generating)
    encode = partial(Tokenizer(PinnedModel.of(job.read("model")).folder()).encode, special=False)
    async with job_client(job) as client:
        journal = job.journal()
        await generate_remotely(
            client, cells, sampler, generating.max_new_tokens, job.spec["concurrency"], encode, journal
        )
    job.write(
        "answers", ANSWERS, [cell.columns(job.wildcards.setting) | journal[cell.key()][0] for cell in cells]
    )


with job_of(globals()) as job:
    asyncio.run(generate(job))
