"""Every value that a server is given, or can read, and that may be a secret."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from inferlab.client.addresses import VARIABLE, expanded, unusual_segments
from inferlab.client.proxy import proxy_login
from inferlab.client.settings import Server
from inferlab.errors import InputError

SHORTEST_PART, SHORTEST_INHERITED = 4, 8  # characters
_NAMES_A_KEY = re.compile(
    r"(?i)key|token(?!s|izer)|secret|pass|auth|credential|cookie|(?<![a-z])pin(?![a-z])"
)
_NAMES_A_PLACE = re.compile(r"USER|LOGNAME|(\w+_)?(HOME|PATH|DIR|HOST|HOSTNAME|MODEL|DEVICES)")
_SWITCH_OR_COUNT = re.compile(r"(?i)true|false|\d{1,5}|\d?\.\d+")
# A scheme as in `Bearer KEY` or `https://`, a flag, and a name as in `session=KEY`.
_LABEL = re.compile(r"^[A-Za-z]+ |\w+://|(?<!\S)--?[\w-]+|[\w-]+=(?=[^=])")


def api_key(server: Server) -> str:
    key = os.environ.get(server.api_key_env, "").strip() if server.api_key_env else ""
    if server.api_key_env and not (key and key.isascii() and key.isprintable()):
        # The name is not echoed, in case it is the key itself.
        raise InputError(
            "The environment variable that api_key_env names is not set, or holds no usable key."
        )
    return key


def header_values(server: Server) -> dict[str, str]:
    headers = {name: expanded(value, f"The header {name}") for name, value in server.headers.items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"The header {name} must be one line of ASCII.")
    return headers


def _parts(value: str) -> list[str]:
    """A server may echo `Bearer KEY` without its first word, or one cookie of several."""
    parts = re.split(r"""[\s;,:@/?&="']+""", _LABEL.sub(" ", value))
    return [part for part in parts if len(part) >= SHORTEST_PART]


def _is_harmless(server: Server, name: str, value: str) -> bool:
    """Replacing these would garble the server's log, and the identity that tells it from another server."""
    if value.startswith("/") and os.path.exists(value):
        return True
    if _NAMES_A_KEY.search(name):
        return False
    is_place = _NAMES_A_PLACE.fullmatch(name) and re.fullmatch(r"(?!.*://)[\w./:,~-]*", value)
    return bool(is_place or _SWITCH_OR_COUNT.fullmatch(value) or value in f"{server.model} {server.flavor}")


def _unless_harmless(server: Server, name: str, value: str) -> list[str]:
    if _is_harmless(server, name, value):
        return []
    return [value, *(part for part in _parts(value) if not _is_harmless(server, name, part))]


def _of_headers_and_url(server: Server) -> Iterator[str]:
    for typed in (server.url, *server.headers.values()):
        yield from (os.environ[name].strip() for name in VARIABLE.findall(typed))
    for name, value in header_values(server).items():
        is_literal = value == server.headers[name]
        yield from _unless_harmless(server, name, value) if is_literal else _parts(value)
    for segment in map(unquote, unusual_segments(expanded(server.url, "The server's url"))):
        yield from (each for each in (segment, *_parts(segment)) if each not in server.model)


def _of_launch(server: Server) -> Iterator[str]:
    """A variable may be named as `$NAME`, `${NAME:-}` or `docker -e NAME`, or only inside a script."""
    named = set(re.findall(r"\w+", " ".join(server.launch or ())))
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy"):
            yield from proxy_login(value)
        elif name in named:
            yield from _unless_harmless(server, name, value.strip())
        elif _NAMES_A_KEY.search(name) and len(value) >= SHORTEST_INHERITED and not os.path.exists(value):
            yield value.strip()


def secrets_of(server: Server, proxy: str | None) -> set[str]:
    found = {api_key(server), *_of_headers_and_url(server), *proxy_login(proxy or "")}
    return (found | set(_of_launch(server)) if server.launch else found) - {""}
