"""The proxy that the environment names. aiohttp's `trust_env` would also send the logins in ~/.netrc."""

import base64
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

from inferlab.client.addresses import is_http_address
from inferlab.errors import InputError


def _with_scheme(proxy: str) -> str:
    return proxy.strip() if "://" in proxy else f"http://{proxy.strip()}"


def _is_exempt(url: str, no_proxy: str) -> bool:
    """An entry is `*`, a network, or a host with its subdomains and perhaps a port."""
    address = urlsplit(url)
    host, port = address.hostname or "", address.port or {"http": 80, "https": 443}[address.scheme]
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
        if entry == "*" or host == name or host.endswith(f".{name}"):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(name, strict=False):
                return True
    return False


def proxy_for(url: str) -> str | None:
    """With its login, if it has one."""
    proxies, scheme = getproxies_environment(), urlsplit(url).scheme
    if scheme not in proxies or _is_exempt(url, proxies.get("no", "")):
        return None
    if not is_http_address(proxy := _with_scheme(proxies[scheme])):
        raise InputError(
            f"{scheme.upper()}_PROXY must look like http://proxy.example.com:3128, with any special character "
            "of a password percent-encoded. To go around the proxy, add the server's host to NO_PROXY."
        )
    return proxy


def shown_proxy(proxy: str) -> str:
    return proxy.rpartition("@")[2].removeprefix("http://").rstrip("/")


def proxy_login(proxy: str) -> list[str]:
    """As it is typed, and as a header carries it."""
    if not (login := unquote(_with_scheme(proxy).partition("://")[2].rpartition("@")[0])):
        return []
    user, _, password = login.partition(":")
    return [user, password, base64.b64encode(f"{user}:{password}".encode()).decode()]
