"""Which server answered each request of a log."""

import re

import pandas as pd

from inferlab.formats.cells import ABSENT
from inferlab.formats.layouts import Table


def _host(name: str) -> str:
    """A URL's credentials, path and query may hold a key."""
    scheme, marked, rest = name.partition("://")
    if not marked and not re.match(r"([^/]*@)?([^/]*[.:][^/]*|localhost)([/?#]|$)", name):
        return name.rpartition("@")[2]  # such as namespace/pod
    address = rest if marked else scheme
    return re.split(r"[/?#]", address.rpartition("@")[2])[0]


def replica_names(table: Table) -> pd.Series:
    """None where it is not known."""
    names = table.rows.shown(table.column("replica"))
    hosts = {
        name: _host(name).removesuffix(".0") if name.count(".") == 1 else _host(name)
        for name in names.unique()
    }
    known = {name: host for name, host in hosts.items() if host.lower() not in (*ABSENT, "-")}
    return names.map(known)
