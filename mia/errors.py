"""The user-facing exception and warning classes."""


class InputError(ValueError):
    """A setting or a file that cannot be used. The message is shown without a traceback."""


class ResultWarning(UserWarning):
    """A note that limits results, issued by the Python API."""
