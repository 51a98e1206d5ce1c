from pathlib import Path

from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.prometheus.source import read_history
from inferlab.prometheus.tables import BUCKETS, INTERVALS, SCRAPED
from inferlab.records.job import Job
from inferlab.timings.learned.prometheus import PrometheusSource


def measure(job: Job) -> None:
    # From the config as it was typed, since the spec is stamped and lacks whatever may be secret.
    typed = {str(name): entry for name, entry in job.config["timings"].items()}[job.wildcards.timings]
    source = PrometheusSource(**{key: value for key, value in typed.items() if value is not None})
    history = read_history(source)
    name = job.spec["prometheus"]["url"] if source.is_url() else Path(source.prometheus).name
    job.measures_on({"device": "log", "name": f"the fleet behind {name}"})
    job.write("scraped", SCRAPED, [history.scraped])
    job.write("intervals", INTERVALS, history.intervals)
    job.write("histograms", BUCKETS, history.histograms)


measure_unless_stored(globals(), measure)
