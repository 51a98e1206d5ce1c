"""Probing a server again when the latency model that its probes give fails validation."""

import logging

import pandas as pd

from inferlab.client.client import Client
from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.studies.calibration.fit import fit_requests
from inferlab.studies.calibration.probes import probe_server
from inferlab.timings.learned.settings import Fitting, Probing, StatedLimits

log = logging.getLogger("inferlab")


def _why_failed(requests: pd.DataFrame, found: Row, fitting: Fitting) -> str | None:
    try:
        fit = fit_requests(requests, fitting, found).fit
    except InputError:  # a setting is wrong, which the fit's own job reports once the probes are stored
        return None
    return None if fit["passed"] else str(fit["reason"])


async def validated_probes(
    client: Client, settings: Probing, stated: StatedLimits, fitting: Fitting
) -> tuple[pd.DataFrame, Row]:
    """Only once more: a passing disturbance is over by then, and with more tries a poor fit would pass by luck."""
    requests, found = await probe_server(client, settings, stated)
    if (reason := _why_failed(requests, found, fitting)) is None:
        return requests, found
    log.warning("The latency model failed validation (%s), so the server is probed once more.", reason)
    requests, found = await probe_server(client, settings, stated)
    again = "the server was probed twice, since the first probes failed validation"
    return requests, found | {"doubts": [again, *found["doubts"]]}
