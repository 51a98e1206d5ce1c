"""Estimates for GPUs that the user need not have. `estimate` and its result are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inferlab.planning.closed_loop import LatencyEstimate, estimate

__all__ = ["LatencyEstimate", "estimate"]


def __getattr__(name: str) -> Any:
    # Parsing the workflow imports this package's settings, and must not wait for pandas.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("inferlab.planning.closed_loop"), name)
