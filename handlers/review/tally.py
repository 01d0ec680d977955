"""Counting the votes of each touched module."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from handlers.commands.orders import Said
from handlers.ownership.model import Module
from handlers.review.proof import same_target
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, listing, plain


@dataclass(frozen=True, slots=True)
class Count:
    voters: tuple[str, ...]
    need: int
    pool: frozenset[str]
    """Everyone whose vote would count."""

    @property
    def missing(self) -> int:
        return max(0, self.need - len(self.voters))

    @property
    def askable(self) -> frozenset[str]:
        return self.pool.difference(self.voters) if self.missing else frozenset()


@dataclass(frozen=True, slots=True)
class ModuleTally:
    module: Module
    lgtm: Count
    approve: Count

    @property
    def counts(self) -> dict[str, Count]:
        return {"lgtm": self.lgtm, "approve": self.approve}

    @property
    def is_short(self) -> bool:
        return bool(self.lgtm.missing or self.approve.missing)


@dataclass(frozen=True, slots=True)
class Lapse:
    """Votes that no longer count for some modules, because those changed after `head`."""

    head: str
    logins: tuple[str, ...]
    modules: tuple[str, ...]
    paths: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Review:
    modules: tuple[ModuleTally, ...]
    keepers: tuple[str, ...]
    """Those whose `/merge` holds."""
    lapses: tuple[Lapse, ...]
    notes: tuple[Text, ...]

    @property
    def counts(self) -> list[Count]:
        return [count for tally in self.modules for count in tally.counts.values()]

    @property
    def has_lgtm(self) -> bool:
        return bool(self.modules) and not any(tally.lgtm.missing for tally in self.modules)

    @property
    def has_approve(self) -> bool:
        return bool(self.modules) and not any(tally.approve.missing for tally in self.modules)

    @property
    def complete(self) -> bool:
        return self.has_lgtm and self.has_approve

    @property
    def reviewers(self) -> list[str]:
        return list(dict.fromkeys(login for tally in self.modules for login in tally.lgtm.voters))

    @property
    def approvers(self) -> list[str]:
        return list(dict.fromkeys(login for tally in self.modules for login in tally.approve.voters))


class _Counter:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.module_of = cache(snapshot.policy.ownership.module_of)
        self.touched = self.modules_of(snapshot.content.touched(snapshot.method))
        self.changed = {head: self.modules_of(drift.paths) for head, drift in snapshot.drifts.items()}
        self.changed[snapshot.content.head] = set()
        self.pushed = {login: self.modules_of(paths) for login, paths in snapshot.pushed.items()}
        self.heads: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.votes: dict[tuple[str, str], list[Said]] = defaultdict(list)
        self.restored = {
            vote_id: self.modules_of(path for revert in reverts for path in revert.paths)
            for vote_id, reverts in snapshot.reverts.items()
        }
        self.latest: dict[str, Said] = {}
        for vote in snapshot.orders.votes:
            self.latest[vote.login] = vote
            if vote.login != snapshot.author and (head := snapshot.head_of(vote)):
                implied = vote.call.name == "approve" and snapshot.orders.approve_implies_lgtm
                for kind in (vote.call.name, "lgtm") if implied else (vote.call.name,):
                    self.heads[kind, vote.login].append(head)
                    self.votes[kind, vote.login].append(vote)
        self.places = {login: place for place, login in enumerate(self.latest)}
        self.lapsed: dict[str, list[tuple[str, Module]]] = defaultdict(list)

    def modules_of(self, paths: Iterable[str]) -> set[Module]:
        return set(map(self.module_of, paths))

    def list_heads(self, kind: str, login: str, module: Module | None = None) -> list[str]:
        """Return the heads of the votes that no revert followed in `module`, or in any module if it is None."""
        pairs = zip(self.heads.get((kind, login), ()), self.votes.get((kind, login), ()), strict=True)
        return [
            head
            for head, vote in pairs
            if vote.id not in self.restored or (module is not None and module not in self.restored[vote.id])
        ]

    def count(self, module: Module, kind: str, people: frozenset[str], need: int) -> Count:
        barred = {self.snapshot.author, *(login for login, modules in self.pushed.items() if module in modules)}
        pool, voters = people - barred, []
        for login in sorted(self.places.keys() & pool, key=self.places.__getitem__):
            heads = self.list_heads(kind, login, module)
            if any(module not in self.changed.get(head, self.touched) for head in reversed(heads)):
                voters.append(login)
            elif heads:
                self.lapsed[heads[-1]].append((login, module))
        return Count(tuple(voters), need, pool)

    def lapses(self, short: set[Module]) -> Iterator[Lapse]:
        for head, pairs in self.lapsed.items():
            if wanted := [(login, module) for login, module in pairs if module in short]:
                modules = {module for _, module in wanted}
                drift = self.snapshot.drifts.get(head)
                paths = sorted(path for path in drift.paths if self.module_of(path) in modules) if drift else []
                logins = tuple(dict.fromkeys(login for login, _ in wanted))
                yield Lapse(head, logins, tuple(sorted(module.name for module in modules)), tuple(paths))

    def objection(self, vote: Said) -> Text | None:
        """Why a person's latest vote counts for less than they would think."""
        snapshot, kind = self.snapshot, vote.call.name
        values = {"login": plain(snapshot.policy.ownership.spelling(vote.login)), "command": code(f"/{kind}")}
        if vote.login == snapshot.author:
            return say("notes.own_vote", **values)
        if kind != "merge" and not any(vote.login in module.reviewers for module in self.touched):
            return say("notes.other_modules", **values)
        if not same_target(vote.moment, snapshot.trail):
            return say("notes.retargeted", **values)
        if not (head := snapshot.head_of(vote)):
            holds = any(map(snapshot.is_unchanged_since, self.heads.get((kind, vote.login), ())))
            return None if holds else say("notes.unproved", **values, again=f"`/{kind} {snapshot.content.head[:12]}`")
        if reverts := snapshot.reverts.get(vote.id):
            paths = listing(map(code, sorted({path for revert in reverts for path in revert.paths})))
            return say("notes.reverted", **values, paths=paths, sha=reverts[-1].sha[:12])
        if kind == "merge":
            return None if snapshot.is_unchanged_since(head) else say("notes.keeper_lapsed", **values)
        if own := self.pushed.get(vote.login, set()) & self.touched:
            return say("notes.pushed", **values, modules=listing(sorted(code(module.name) for module in own)))
        if kind == "approve" and not any(vote.login in module.committers for module in self.touched):
            return say("notes.not_committer", **values)
        return None


def tally(snapshot: Snapshot) -> Review:
    counter, root = _Counter(snapshot), snapshot.policy.ownership.root
    modules = tuple(
        ModuleTally(
            module,
            counter.count(module, "lgtm", module.reviewers, module.lgtm_need),
            counter.count(module, "approve", module.committers, module.approve_need),
        )
        for module in sorted(counter.touched, key=lambda module: (module != root, module.name))
    )
    keepers = tuple(
        login
        for kind, login in counter.heads
        if kind == "merge" and any(map(snapshot.is_unchanged_since, counter.list_heads(kind, login)))
    )
    short = {tally.module for tally in modules if tally.is_short}
    notes = tuple(filter(None, map(counter.objection, counter.latest.values()))) if modules else ()
    return Review(modules, keepers, tuple(counter.lapses(short)), notes)
