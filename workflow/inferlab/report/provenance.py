"""What the tables' stamps say against the report: measurements by an older method, and set-ups that are mixed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from inferlab.client.identity import Identity
from inferlab.records.stamp import Stamp, canonical_json
from inferlab.report.decision import Decision, Grave
from inferlab.report.ledger import Ledger
from inferlab.report.text import code


def _older(stamps: Iterable[Stamp]) -> list[Grave]:
    rules = sorted({stamp["rule"] for stamp in stamps if stamp.get("is_of_older_method")})
    if not rules:
        return []
    return [
        Grave(
            "An older version of inferlab took its measurements",
            f": {', '.join(map(code, rules))} has changed since, "
            "and the device or server could not be reached to measure again.",
        )
    ]


def _mixed(stamps: Iterable[Stamp]) -> list[Grave]:
    """Named profiles may ask for different devices. Jobs that ask for the same should get the same."""
    devices, machines = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    identities = defaultdict[str, set[str]](set)
    for stamp in stamps:
        if (
            "server" in stamp["spec"]
            and "measurement" in stamp
            and (facts := stamp["measured_on"][-1].get("identity"))
        ):
            identities[canonical_json(stamp["spec"]["server"])].add(
                canonical_json(Identity(facts).key_facts())
            )
        if "runtime" in stamp["spec"] and stamp["measured_on"]:
            asked = canonical_json(stamp["spec"]["runtime"])
            devices[asked].add(canonical_json(stamp["measured_on"][-1]))
            machines[asked].add(canonical_json(stamp["machine"]))
    caveats = []
    if any(len(found) > 1 for found in identities.values()):
        caveats.append(
            Grave("The server changed between its measurements", ", as the identities in their stamps show.")
        )
    if any(len(found) > 1 for found in devices.values()):
        caveats.append(Grave("The tables were measured on more than one device or set-up"))
    if any(len(found) > 1 for found in machines.values()):
        caveats.append(
            Grave("The tables were measured on more than one kind of machine", ", which their stamps name.")
        )
    return caveats


def provenance_caveats(ledger: Ledger) -> list[str]:
    stamps = ledger.chain(ledger.names()).values()
    caveats = list(map(str, _older(stamps) + _mixed(stamps)))
    if len({canonical_json(stamp["packages"]) for stamp in stamps}) > 1:
        caveats.append(
            "The tables were made with different versions of the packages, which their stamps list."
        )
    return caveats


def with_provenance(decision: Decision, ledger: Ledger) -> Decision:
    stamps = ledger.chain(decision.rests_on).values()
    caveats = _older(stamps) + _mixed(stamps)
    return replace(decision, weaknesses=[*decision.weaknesses, *caveats])
