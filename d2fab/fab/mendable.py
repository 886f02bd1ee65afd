"""A broken design rule that one setting mends."""

from typing import Self


class Mendable(str):
    """The text of a broken rule, with the dotted key and the value that the verdict offers as its best change."""

    setting: tuple[str, str]

    @classmethod
    def by(cls, key: str, value: str, text: str) -> Self:
        """Return `text`, marked with the setting that mends it."""
        rule = cls(text)
        rule.setting = key, value
        return rule
