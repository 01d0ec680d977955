"""A node of the verdict tree."""

from dataclasses import dataclass

from handlers.texts import Text


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    passed: bool
    reason: Text
    """For a check that fails: who acts next, and how."""
    parts: tuple[Check, ...] = ()
    unknown: bool = False
    """It fails for want of an answer, and is to be asked again unprompted."""
