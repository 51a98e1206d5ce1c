"""The order in which an engine's prefill and decode pools work on a request."""

from typing import NamedTuple


class PoolOrder(NamedTuple):
    decode_first: bool
    """The decode replica takes blocks before the prefill may start, and each chunk is pushed to it as it is done.
    Otherwise it hears of the request after the prefill, and pulls all of it once it has blocks."""
    reruns_last_token: bool
    """The decode replica runs the prompt's last token again, and gives the first token. Otherwise that is the
    prefill's, and reaches the client when the decode replica seats the request."""


PULL_AND_RERUN, PULL, PUSH = PoolOrder(False, True), PoolOrder(False, False), PoolOrder(True, False)
