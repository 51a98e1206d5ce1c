"""The one error that users are meant to see without a traceback."""


class InputError(ValueError):
    """A setting, file, model or server cannot be used. The message names the cause."""
