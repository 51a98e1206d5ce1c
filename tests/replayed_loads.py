"""The loads that confirm a peak, replayed on a simulated server in place of being sent."""

from inferlab.studies.calibration.peak_sending import MOST_LOADS, next_rate


def load_row(load, rate, sustained, **columns):
    row = {
        "rate_per_s": rate,
        "requests": load.counted_requests(),
        "sustained": sustained,
        "server_missed": not sustained,
    }
    row |= {"not_sent": 0, "served_tokens_pct": 100, "duration_s": load.counted_requests() / rate}
    return row | load.at_rate(rate).columns() | columns


def replayed_loads(expected, server):
    loads = []
    while len(loads) < MOST_LOADS and (rate := next_rate(loads, expected.edge_per_s)):
        loads.append(load_row(expected.load, rate, expected.load.at_rate(rate).is_sustained(server)))
    return loads
