"""A command is declared once. The parser, the permission check, `/help` and the manual all read the declaration."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING

from handlers.texts import Text, say

if TYPE_CHECKING:
    from handlers.commands.orders import Orders, Said

Effect = Callable[["Orders", "Said"], None]


class Role(Flag):
    ANYONE = auto()
    AUTHOR = auto()
    OWNER = auto()
    """May vote on some module of the repository."""
    COMMITTER = auto()
    KEEPER = auto()

    def describe(self) -> Text:
        first, *others = (say(f"commands.role_{str(role.name).lower()}") for role in self)
        return say("commands.either", one=first, other=others[0]) if others else first


class Trait(Flag):
    NONE = 0
    VOTE = auto()
    """Stands only while its comment says it."""
    RESTRICTS = auto()
    """Can only hold a merge back, so it counts even when it was edited in."""
    LASTING = auto()
    """Sets a state, so it counts even when it was written before dukou came."""
    TESTING = auto()
    """Belongs to another CI where the rules say `tests: false`."""
    AFTER_MERGE = auto()
    """Also counts on a merged PR."""
    BARE = auto()
    """Works without the slash."""


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    argument: str = ""

    @property
    def command(self) -> Command:
        return COMMANDS[self.name]

    @property
    def text(self) -> str:
        """The line that gives this command, with an ellipsis for a required argument that is missing."""
        argument = self.argument or ("" if self.command.argument.fullmatch("") else "…")
        return f"{'' if Trait.BARE in self.command.traits else '/'}{self.name} {argument}".strip()


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    spellings: tuple[str, ...]
    argument: re.Pattern[str]
    who: Role
    traits: Trait
    examples: tuple[str, ...]
    effect: Effect

    @property
    def is_objection(self) -> bool:
        """Whether it is a withdrawal or a hold."""
        return (Trait.RESTRICTS | Trait.LASTING) in self.traits

    @property
    def summary(self) -> Text:
        return say("commands." + re.sub("[ -]", "_", self.name))


COMMANDS: dict[str, Command] = {}


def command(
    name: str,
    *,
    who: Role,
    argument: str = "",
    traits: Trait = Trait.NONE,
    also: Sequence[str] = (),
    examples: Sequence[str] = (),
) -> Callable[[Effect], Effect]:
    """`argument` is a pattern for what may follow the name. The summary is the catalogue's entry of that name."""

    def declare(effect: Effect) -> Effect:
        typed = tuple(examples) or (name if Trait.BARE in traits else f"/{name}",)
        COMMANDS[name] = Command(name, (name, *also), re.compile(argument, re.I), who, traits, typed, effect)
        return effect

    return declare
