"""Whether a function has ever started, at next to no cost and with no tracer, which a test might want for itself."""

from __future__ import annotations

import sys
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

    Started = Callable[[CodeType], bool]

IS_FUNCTION = 0x2
"""CO_NEWLOCALS, which a class's body lacks."""
TOOL = "dukou"
SPARE_TOOL_IDS = (4, 3)


def _by_monitoring() -> Callable[[], Started | None]:
    monitoring = sys.monitoring
    # A freed code object's id is reused, so the weak reference tells whether an entry is for the same object.
    started: dict[int, Callable[[], CodeType | None]] = {}
    tool = next((number for number in SPARE_TOOL_IDS if monitoring.get_tool(number) is None), None)
    if tool is None:
        return lambda: None

    def first_call(code: CodeType, offset: int, identity: Callable[[object], int] = id) -> object:
        started[identity(code)] = ref(code)
        return monitoring.DISABLE

    def reader() -> Started | None:
        undisturbed = monitoring.get_tool(tool) == TOOL and monitoring.get_events(tool)
        return (lambda code: id(code) in started and started[id(code)]() is code) if undisturbed else None

    monitoring.use_tool_id(tool, TOOL)
    monitoring.register_callback(tool, monitoring.events.PY_START, first_call)
    monitoring.set_events(tool, monitoring.events.PY_START)
    return reader


def _by_counter() -> Started | None:
    """Up to 3.11, each code object counts its first calls, so that the interpreter knows when to optimise it.

    The counter is only read. Its place is found by watching a function of our own, so no layout is assumed.
    """
    try:
        import ctypes
    except ImportError:
        return None
    memory = (ctypes.c_short * (sys.maxsize // 2)).from_address(0)
    sample = eval("lambda: None")
    start, views = id(sample.__code__) // 2, []
    for _ in range(3):
        views.append(memory[start : start + type(sample.__code__).__basicsize__ // 2])
        sample()
    places = [place for place, (a, b, c) in enumerate(zip(*views)) if b - a == c - b == 1]
    if len(places) != 1:
        return None
    place, untouched = places[0], views[0][places[0]]
    return lambda code: bool(memory[id(code) // 2 + place] != untouched)


def watch() -> Callable[[], Started | None]:
    """Returns a function to call at the end. That gives None if this interpreter cannot tell."""
    if hasattr(sys, "monitoring"):
        return _by_monitoring()
    return _by_counter if sys.implementation.name == "cpython" else lambda: None


def used(code: CodeType, started: Started, exposed: set[str], prefix: str = "") -> list[str]:
    """The names of what ran inside a module's code. All that is in an exposed function counts, run or not."""
    names = []
    for inner in code.co_consts:
        if type(inner) is type(code):
            name = prefix + inner.co_name
            if inner.co_name.startswith("<"):
                names += used(inner, started, exposed, prefix)
            elif inner.co_name in exposed:
                names += [name, *used(inner, lambda _: True, exposed, f"{name}.")]
            elif not inner.co_flags & IS_FUNCTION:
                names += used(inner, started, exposed, f"{name}.")
            elif started(inner):
                names += [name, *used(inner, started, exposed, f"{name}.")]
    return names
