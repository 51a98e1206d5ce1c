"""Answers from wherever a job was told to get them."""

import asyncio

from inferlab.records.job import Job
from inferlab.studies.sampling.sweep import Rounds


def answer(job: Job, rounds: Rounds) -> None:
    import inferlab.quick_start  # noqa: F401

    if "server" in job.spec:
        from inferlab.studies.sampling.measure_remotely import answer_remotely

        asyncio.run(answer_remotely(job, rounds))
    else:
        from inferlab.studies.sampling.measure import answer_embedded

        answer_embedded(job, rounds)
