"""The bandwidth and the matrix throughput that this device really reaches."""

from functools import partial

from inferlab.hardware.ceilings import Ceiling, ceiling_workloads
from inferlab.hardware.device import Device
from inferlab.records.tables import Row
from inferlab.studies.profile.sweep import Point, Prepared, Sweep


def _prepare(ceiling: Ceiling) -> Prepared:
    return Prepared(ceiling.prepare(), {})


def measure_ceilings(device: Device, sweep: Sweep) -> list[Row]:
    points = [
        Point(
            {"resource": each.resource, "kernel": each.kernel, "amount": each.amount, "backend": "torch"},
            partial(_prepare, each),
        )
        for each in ceiling_workloads(device)
    ]
    return sweep.run(points, "Ceilings")
