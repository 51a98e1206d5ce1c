"""A replica's settings as an engine checks them when it starts."""

from typing import NamedTuple

from inferlab.architecture.shape import ModelShape
from inferlab.serving.launch import Launch
from inferlab.serving.paging import Paging

WOULD_NOT_START = "would not start"


class Start(NamedTuple):
    paging: Paging
    cache_bytes: float
    """Of the target's KV cache on each GPU."""
    max_model_len: int | None
    """None where neither the user nor the model states one."""
    async_scheduling: bool | None
    """As it was stated."""
    draft: ModelShape | None

    @property
    def launch(self) -> Launch:
        return self.paging.launch
