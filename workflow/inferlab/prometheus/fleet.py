"""Which of the series that were found are the fleet that is asked about."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from inferlab.errors import InputError
from inferlab.prometheus.names import COUNTERS, MODEL, PREFIXES, PROBE, spelled
from inferlab.prometheus.series import Series
from inferlab.timings.learned.prometheus import MetricsSelection

MOST_NAMED = 20


class Chosen(NamedTuple):
    model: str
    """Empty where the series have no such label."""
    prefixes: tuple[str, ...]

    def includes(self, series: Series) -> bool:
        return series.labels.get(MODEL, self.model) == self.model and series.name.startswith(self.prefixes)


def _model(served: list[str], selection: MetricsSelection, where: str) -> str:
    wanted = selection.served_model or selection.model or ""
    if wanted in served:
        return wanted
    last_part = PurePosixPath(wanted).name.lower()
    alike = [name for name in served if wanted and PurePosixPath(name).name.lower() == last_part] or served
    if len(alike) == 1 and not selection.served_model:
        return alike[0]
    names = ", ".join(f"{name!r:.100}" for name in served[:MOST_NAMED])
    problem = f"has no metrics of the model {wanted!r}" if wanted else "has the metrics of several models"
    raise InputError(
        f"{where} {problem}. Its label {MODEL} has: {names}. Name one of them with `model`, or with "
        "`served_model` if `model` is the checkpoint."
    )


def chosen_fleet(probes: Sequence[Series], selection: MetricsSelection, where: str) -> Chosen:
    """`probes` are the counters of generated tokens."""
    if not probes:
        selected = " that match the selector" if selection.selector else ""
        raise InputError(
            f"{where} has no metrics of vLLM or SGLang{selected} in the time range: there is no "
            f"{' or '.join(spelled(COUNTERS[PROBE])[::2])}. Have Prometheus scrape /metrics of every replica (SGLang "
            "needs --enable-metrics), and check `selector`, `range`, `start` and `end`."
        )
    model = _model(sorted({each.labels.get(MODEL, "") for each in probes}), selection, where)
    names = {each.name for each in probes if each.labels.get(MODEL, "") == model}
    prefixes = tuple(prefix for prefix in PREFIXES if any(name.startswith(prefix) for name in names))
    if len({prefix[:-1] for prefix in prefixes}) > 1:
        raise InputError(
            f"{where} has metrics of both vLLM and SGLang for this model, and one latency model cannot hold for "
            "both. Choose one fleet with `selector`, or a time with one engine with `range`."
        )
    return Chosen(model, prefixes)
