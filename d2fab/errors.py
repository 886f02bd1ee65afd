"""The one error that users are meant to see."""


class InputError(Exception):
    """Bad input. The message names the file, the key where there is one, and the fix."""
