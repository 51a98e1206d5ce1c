"""A server's URL as it is typed, as it is used, and as it may be shown."""

import hashlib
import os
import re
from urllib.parse import urlsplit

from inferlab.errors import InputError

VARIABLE = re.compile(r"\$\{(\w+)\}")
PORT = re.compile(r"(?<!\$)\{port\}")
_ORIGIN_AND_PATH = re.compile(r"((?:[^/]*://)?[^/]*)(.*)", re.DOTALL)
_USUAL_SEGMENT = re.compile(rf"|v\d|api|openai|{VARIABLE.pattern}")


def expanded(text: str, setting: str) -> str:
    """With each `${NAME}` replaced by that environment variable."""
    if any(name not in os.environ for name in VARIABLE.findall(text)):
        # The name is not echoed, in case it is the key itself.
        raise InputError(f"{setting} names an environment variable that is not set.")
    return VARIABLE.sub(lambda found: os.environ[found[1]].strip(), text)


def is_http_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:  # its message would quote the URL
        return False


def has_login_or_query(url: str) -> bool:
    return "@" in _origin_and_path(url)[0] or "?" in url or "#" in url


def usable_url(typed: str) -> str:
    url = expanded(typed, "The server's url")
    if not is_http_address(PORT.sub("1", url)) or has_login_or_query(url) or not url.isprintable():
        raise InputError(
            "With its environment variables filled in, the server's url must look like "
            "http://127.0.0.1:8000/v1, with no login and no query."
        )
    return url.rstrip("/")


def _origin_and_path(url: str) -> tuple[str, str]:
    origin, path = _ORIGIN_AND_PATH.findall(url)[0]
    return origin, path


def unusual_segments(url: str) -> list[str]:
    """A key in a path cannot be told from a route, so any of these may be one."""
    return [each for each in _origin_and_path(url)[1].split("/") if not _USUAL_SEGMENT.fullmatch(each)]


def shown_url(typed: str) -> str:
    """Variables stay as they were typed, and an unusual path gives way to its hash."""
    if not unusual_segments(typed):
        return typed
    origin, path = _origin_and_path(typed)
    return f"{origin}/[path-{hashlib.sha256(path.rstrip('/').encode()).hexdigest()[:8]}]"
