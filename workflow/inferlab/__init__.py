"""`replay` and `plan` answer a question about a deployment from Python. docs/python.md describes them."""

from importlib import import_module

from inferlab.compiled import prefer_compiled

__all__ = ["plan", "replay"]

prefer_compiled()


def __getattr__(name: str) -> object:
    # Every job imports this package, and must neither wait for these nor count them as its code.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"inferlab.calls.{name}"), name)
