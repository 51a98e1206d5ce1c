"""The one error that users are meant to see without a traceback."""

NOTE = "Note: "
"""It starts a line that warns of something and stops nothing."""


class InputError(ValueError):
    """A setting, file, model or server cannot be used. The message names the cause."""
