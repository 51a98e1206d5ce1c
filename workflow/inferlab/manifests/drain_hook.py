"""Waits until vLLM has no requests left, since it aborts them on SIGTERM. The pod's grace period bounds this."""

import re
import sys
import time
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener


def is_busy(url: str) -> bool:
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=10) as reply:
            text = reply.read().decode()
    except URLError as error:  # a server that has not started has no requests
        return not isinstance(error.reason, ConnectionRefusedError)
    except OSError:
        return True
    counts = re.findall(r"(?m)^vllm:num_requests_(?:running|waiting)\{.*\} (\S+)$", text)
    return any(float(count) for count in counts)


if __name__ == "__main__":
    url, deregister_s, quiet_s = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
    time.sleep(deregister_s)
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < quiet_s:
        time.sleep(0.5)
        if is_busy(url):
            busy_at = time.monotonic()
