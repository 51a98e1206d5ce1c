"""The history that an entry of `timings` names."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from inferlab.prometheus.export import read_export
from inferlab.prometheus.fetch import fetch_history
from inferlab.prometheus.history import History
from inferlab.prometheus.server import server_of
from inferlab.timings.learned.prometheus import PrometheusSource


def read_history(source: PrometheusSource) -> History:
    if not source.is_url():
        return read_export(source.files(), source)
    # In a thread, since a notebook runs an event loop of its own.
    with ThreadPoolExecutor(1) as apart:
        return apart.submit(asyncio.run, fetch_history(server_of(source), source)).result()
