"""Which ports of a PR are wanted, and the one table that follows them."""

import hashlib
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from handlers.commands.orders import Said
from handlers.commands.porting import MOST_BRANCHES
from handlers.texts import Language, Text, say
from handlers.texts.markup import code, fence, listing, plain

MOST_BRANCHES_LISTED = 200
MAX_BRANCH_BYTES = 200
"""Of a branch that we create. A forge stores a ref as a file, whose name has at most 255 bytes."""
OUR_BRANCHES = ("sync-pr", "revert-pr", "dukou/")


class PortState(StrEnum):
    PLANNED = "planned"
    NO_BRANCH = "no_branch"
    OWN_BRANCH = "own_branch"
    UNTRACEABLE = "untraceable"
    TAKEN = "taken"
    EMPTY = "empty"
    CONFLICT = "conflict"
    REFUSED = "refused"
    OPENING = "opening"
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"

    @property
    def can_be_asked_again(self) -> bool:
        return self not in (PortState.OPENING, PortState.OPEN, PortState.MERGED)


@dataclass(frozen=True, slots=True)
class Change:
    """What a PR did: the difference from `before` to `commit`."""

    before: str
    commit: str
    is_merge: bool = False
    is_landed: bool = True
    """False if git does not show what landed, and `commit` is the PR's head."""


@dataclass(frozen=True, slots=True)
class Port:
    """A port to the PR's own target is its revert."""

    target: str
    is_revert: bool
    request: str
    state: PortState
    commit: str = ""
    number: int = 0
    details: tuple[str, ...] = ()
    """The paths in conflict, or the forge's reason."""

    def branch(self, source: int) -> str:
        name = f"revert-pr{source}" if self.is_revert else f"sync-pr{source}-to-{self.target}"
        if len(name.encode()) <= MAX_BRANCH_BYTES:
            return name
        return f"sync-pr{source}-to-{hashlib.sha256(self.target.encode()).hexdigest()[:12]}"


def _normalize(name: str) -> str:
    """Apply what the command parser applies to a line."""
    return " ".join(re.sub("[\u200b-\u200d\ufeff]", "", unicodedata.normalize("NFKC", name)).split())


def resolve_branches(argument: str, branches: Collection[str]) -> list[str]:
    """Split `argument` at spaces and commas, except where those are part of the name of one of `branches`."""
    known = {f"refs/heads/{name}": name for name in branches}
    known |= {_normalize(name): name for name in branches} | {name: name for name in branches}
    names, rest = list[str](), argument.strip()
    while rest and len(names) < MOST_BRANCHES:
        ends = [found.start() for found in re.finditer(r"[\s,]|\Z", rest)]
        end = next((end for end in reversed(ends) if end and rest[:end] in known), ends[0])
        name = rest[:end] if rest[:end] in known else rest[:end].strip("`")
        names += [known.get(name, name)] if name else []
        rest = rest[end + 1 :].lstrip()
    return names


def wanted_branches(syncs: Sequence[Said], merged_at_order: int | None, branches: Collection[str]) -> dict[str, Said]:
    """Before the merge, a comment with `/sync` replaces the one before it. Afterwards each one adds."""
    after = [said for said in syncs if merged_at_order is not None and said.order >= merged_at_order]
    before = syncs[: len(syncs) - len(after)]
    standing = [*(said for said in before if said.order == before[-1].order), *after]
    return {branch: said for said in standing for branch in resolve_branches(said.call.argument, branches)}


def _quote_command(words: Sequence[str]) -> str:
    """Empty quotes split what `fence` would otherwise split with an invisible character, which a shell would keep."""
    return re.sub(r"@(?=\w)|<(?=!--)", r"\g<0>''", shlex.join(words))


def _by_hand(port: Port, source: int, change: Change, git_url: str, head_ref: str) -> str:
    commits = ["-m", "1", change.commit] if change.is_merge else [f"{change.before}..{change.commit}"]
    verb = ["revert"] if port.is_revert else ["cherry-pick", "-x"]
    steps = (
        ["git", "fetch", git_url, head_ref, "+refs/heads/*:refs/remotes/upstream/*"],
        ["git", "switch", "--no-track", "-c", port.branch(source), f"upstream/{port.target}"],
        ["git", *verb, *commits],
    )
    finish = f"# Resolve the conflicts and `git add` the files, then:\ngit {verb[0]} --continue\ngit push origin HEAD"
    return fence("\n".join([*map(_quote_command, steps), finish]), "sh")


@dataclass(frozen=True, slots=True)
class PortTable:
    source: int
    ports: Sequence[Port]
    links: Mapping[int, str]
    git_url: str
    head_ref: str
    change: Change | None = None
    notes: Sequence[Text] = ()

    def _row(self, port: Port, language: Language) -> str:
        branch = (
            say("ports.revert_on", branch=plain(port.target)).render(language) if port.is_revert else plain(port.target)
        )
        state = say(f"ports.{port.state}", details=listing(map(plain, port.details))).render(language)
        return f"| {branch} | {state} | {f'[!{port.number}]({self.links[port.number]})' if port.number else ''} |"

    def _blocks(self, language: Language) -> Iterator[str]:
        yield say("ports.heading").render(language)
        if self.ports:
            rows = (self._row(port, language) for port in self.ports)
            yield "\n".join(["| Branch | Status | Pull Request |", "|---|---|---|", *rows])
        for port in self.ports:
            if port.state is PortState.CONFLICT and self.change:
                yield say("ports.by_hand", branch=code(port.target)).render(language)
                yield _by_hand(port, self.source, self.change, self.git_url, self.head_ref)
        yield from (f"- {note.render(language)}" for note in self.notes)

    def render(self, language: Language) -> str:
        return "\n\n".join(self._blocks(language))


def branch_list(branches: Sequence[str], own: str, language: Language) -> str:
    others = sorted(name for name in branches if name != own and not name.startswith(OUR_BRANCHES))
    names = listing(map(code, others), MOST_BRANCHES_LISTED)
    return say("ports.branches" if others else "ports.no_branches", branches=names).render(language)
