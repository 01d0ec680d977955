"""What a test says that it needs, in either suite's style."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .skips import written

DEEPEST_WRAPPING = 30


@dataclass
class Case:
    name: str
    owner: type | None
    method: str
    function: Any
    world_size: int | None = None
    words: list[str] | None = None
    """The chips that it is for, as its marks name them."""
    seconds: float = 0
    hidden: bool = False
    """The repository's own settings or a conftest remove it."""
    is_deselected: bool = False
    """It is removed in the way of `-m` and `-k`, which pytest reports."""
    always_xfails: bool = False


def _captured(function: Any) -> Iterator[tuple[str, Any]]:
    """The variables that a test's decorators closed over."""
    for _ in range(DEEPEST_WRAPPING):
        if inspect.isfunction(function):
            for index, name in enumerate(function.__code__.co_freevars):
                with suppress(ValueError):
                    yield name, (function.__closure__ or ())[index].cell_contents
        if (function := getattr(function, "__wrapped__", None)) is None:
            return


def _is_generic(owner: type | None) -> bool:
    kind = getattr(owner, "hw_classification", None)
    return getattr(kind, "name", kind) == "GENERIC"


def _ranks(owner: Any) -> int:
    """`world_size` is usually a property."""
    try:
        return int(owner.__new__(owner).world_size)
    except Exception:
        return 0


def needs_of(case: Case, file: str, fewest: int, generic_apart: bool) -> dict[str, Any]:
    source = written(case.function, file)
    if source.always_skipped:
        # It must not make the file wait for cards or chips.
        cards = 0 if generic_apart and _is_generic(case.owner) else fewest
        return {"cards": cards, "words": None, "always_skipped": True}
    cards, words = 0, case.words
    for name, value in _captured(case.function):
        if name == "npu_number_needed" and isinstance(value, int):
            cards = max(cards, value)
        elif name == "get_device_type":
            # This is torch_npu's `with_comms`. With too few devices it runs on gloo, and says nothing.
            cards = max(cards, _ranks(case.owner))
        elif type(value).__name__ == "SupportedDevices":
            words = list(map(str, getattr(value, "supported_devices", ()))) or words
    cardless = generic_apart and _is_generic(case.owner) and not cards and words is None
    estimates = (getattr(holder, "duration_estimate", None) for holder in (case.function, case.owner))
    seconds = next((value for value in estimates if isinstance(value, (int, float))), case.seconds)
    cards = case.world_size or (0 if cardless else max(cards, fewest))
    return {"cards": cards, "words": words, "seconds": seconds, "compared_with": source.compared_with}
