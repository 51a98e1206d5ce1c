"""The processes on this machine that are behind a server's address."""

from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from inferlab.client.addresses import usable_url
from inferlab.client.client import Client

# They listen on loopback for a server on another machine.
TUNNELS = frozenset(
    "ssh sshd sshd-session autossh kubectl oc socat cloudflared tsh session-manager-plugin".split()
)


def _listener(port: int | None) -> int | None:
    listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    return next((each.pid for each in listening if each.laddr and each.laddr.port == port), None)


def server_processes(client: Client) -> dict[int, str]:
    """Their names by their ids, the listener first. Empty where they are another user's."""
    with suppress(psutil.Error):
        if pid := client.pid or _listener(urlsplit(usable_url(client.server.url)).port):
            parent = psutil.Process(pid)
            return {each.pid: each.name() for each in (parent, *parent.children(recursive=True))}
    return {}
