"""Which server answered each request of a log."""

import re

import pandas as pd

from inferlab.formats.cells import ABSENT
from inferlab.formats.gateways import SPANS
from inferlab.formats.layouts import Table

HOST = r"([\w.-]+|\[[\w:.]+\])(:\d+)?"


def _without_secrets(name: str) -> str:
    """A URL's credentials, path and query may hold a key."""
    _, scheme, rest = name.partition("://")
    address = rest if scheme else name
    if not scheme and re.fullmatch(r"[\w -]+/(?!v\d)[\w.-]+", name):  # such as namespace/pod
        return name
    if plain := re.match(rf"(?:[^/?#]*@)?({HOST})(?=[/?#]|$)", address):
        return plain[1]
    return re.split(r"[/?#]", address.rpartition("@")[2])[0]


def replica_names(table: Table) -> pd.Series:
    """Null where it is not known."""
    names = table.rows.shown(column := table.column("replica"))
    hosts = {name: re.sub(r"^(\d+)\.0$", r"\1", _without_secrets(name)) for name in names.unique()}
    known = {name: host for name, host in hosts.items() if host.lower() not in ABSENT}
    is_servers_own = table.layout.name == SPANS and not column.endswith("host.name")
    is_sure = column.startswith("replica") or "replica" in table.stated.columns or is_servers_own
    # One address for all requests may as well be that of a load balancer, or of the gateway.
    return names.map(known if is_sure or len(set(known.values())) > 1 else {}).astype("str")
