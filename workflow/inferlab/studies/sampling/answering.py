"""Answers from wherever a job was told to get them."""

import asyncio
from collections.abc import Callable

from inferlab.records.job import Job
from inferlab.studies.sampling.sweep import Order, Sweep


def answer(job: Job, sweep: Sweep, next_round: Callable[[], list[Order]], max_new_tokens: int) -> None:
    import inferlab.quick_start  # noqa: F401

    if "server" in job.spec:
        from inferlab.studies.sampling.measure_remotely import answer_remotely

        asyncio.run(answer_remotely(job, sweep, next_round, max_new_tokens))
    else:
        from inferlab.studies.sampling.measure import answer_embedded

        answer_embedded(job, sweep, next_round, max_new_tokens)
