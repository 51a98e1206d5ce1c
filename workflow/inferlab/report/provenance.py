"""What the tables' stamps say against the report: measurements that were kept, and set-ups that are mixed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from inferlab.records.stamp import Stamp, canonical_json
from inferlab.report.decision import Decision
from inferlab.report.ledger import Ledger
from inferlab.report.text import code


class Today(NamedTuple):
    """Empty unless the user keeps measurements, since all others are then today's."""

    measuring_rules: Sequence[str] = ()
    codes: Sequence[str] = ()
    """Of the rules that measure, and of those that prepare a measurement."""


def _kept(ledger: Ledger, tables: Iterable[str], today: Today) -> list[str]:
    if not today.codes:
        return []
    rules = {
        stamp["rule"]
        for table, stamp in ledger.chain(tables).items()
        if stamp["rule"] in today.measuring_rules
        and any(each["code"] not in today.codes for each in ledger.chain([table]).values())
    }
    if not rules:
        return []
    return [
        f"**Older code took its measurements:** those of {', '.join(map(code, sorted(rules)))} were kept with "
        "`keep_measurements`."
    ]


def _mixed(stamps: Iterable[Stamp]) -> list[str]:
    """Named profiles may ask for different devices. Jobs that ask for the same should get the same."""
    devices, machines = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for stamp in stamps:
        if "runtime" in stamp["spec"] and stamp["measured_on"]:
            asked = canonical_json(stamp["spec"]["runtime"])
            devices[asked].add(canonical_json(stamp["measured_on"][-1]))
            machines[asked].add(canonical_json(stamp["machine"]))
    caveats = []
    if any(len(found) > 1 for found in devices.values()):
        caveats.append("**The tables were measured on more than one device or set-up.**")
    if any(len(found) > 1 for found in machines.values()):
        caveats.append(
            "**The tables were measured on more than one kind of machine**, which their stamps name."
        )
    return caveats


def provenance_caveats(ledger: Ledger, today: Today) -> list[str]:
    stamps = ledger.chain(ledger.names()).values()
    caveats = _kept(ledger, ledger.names(), today) + _mixed(stamps)
    if len({canonical_json(stamp["packages"]) for stamp in stamps}) > 1:
        caveats.append(
            "The tables were made with different versions of the packages, which their stamps list."
        )
    return caveats


def with_provenance(decision: Decision, ledger: Ledger, today: Today) -> Decision:
    caveats = _kept(ledger, decision.rests_on, today) + _mixed(ledger.chain(decision.rests_on).values())
    return replace(decision, weaknesses=[*decision.weaknesses, *caveats])
