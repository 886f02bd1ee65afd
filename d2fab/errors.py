"""Of these errors, users are meant to see only the first."""


class InputError(Exception):
    """Bad input. The message names the file, the key where there is one, and the fix."""


class Diverged(ArithmeticError):
    """The loss stopped being a number, on every rank at once."""
