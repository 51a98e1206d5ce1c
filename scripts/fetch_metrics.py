from pathlib import Path

from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.prometheus.export import read_export
from inferlab.prometheus.fetch import fetch_history
from inferlab.prometheus.source import server_of
from inferlab.prometheus.tables import BUCKETS, INTERVALS, SCRAPED
from inferlab.records.job import Job
from inferlab.timings.learned.prometheus import MetricsSelection, PrometheusSource


async def measure(job: Job) -> None:
    selection = job.setting("selection", MetricsSelection)
    if files := job.input.get("files"):
        history, name = read_export(files, selection), Path(files[0]).name
    else:
        # From the config as it was typed, since the spec is stamped and lacks whatever may be secret.
        typed = {str(each): entry for each, entry in job.config["timings"].items()}[job.wildcards.timings]
        source = PrometheusSource(**{key: value for key, value in typed.items() if value is not None})
        history, name = await fetch_history(server_of(source), selection), job.spec["prometheus"]["url"]
    job.measures_on({"device": "log", "name": f"the fleet behind {name}"})
    job.write("scraped", SCRAPED, [history.scraped])
    job.write("intervals", INTERVALS, history.intervals)
    job.write("histograms", BUCKETS, history.histograms)


measure_unless_stored(globals(), measure)
