"""Modules and their people. All logins here are lower case."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from handlers.files.findings import BrokenFile, Finding, error
from handlers.files.strict import Invalid
from handlers.ownership.patterns import Pattern, example, path_matcher
from handlers.ownership.people import Person, directory
from handlers.rules import Rules

MOST_PEOPLE = 1000


@lru_cache(maxsize=64)
def _union(some: frozenset[str], others: frozenset[str]) -> frozenset[str]:
    """Thousands of paths can have the same people, and then share one set."""
    return some | others


@dataclass(frozen=True, slots=True)
class Module:
    name: str
    committers: frozenset[str]
    reviewers: frozenset[str]
    """The whole lgtm pool, committers included."""
    lgtm_need: int
    approve_need: int
    source: str
    """The file to mend."""
    line: int | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, slots=True)
class Team:
    """The people of a module, and where they are listed."""

    source: str
    line: int | None = None
    committers: frozenset[str] = frozenset()
    reviewers: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if len(self.voters) > MOST_PEOPLE:
            raise BrokenFile([error(self.source, self.line, "too_many_people", limit=MOST_PEOPLE)])

    @property
    def voters(self) -> frozenset[str]:
        return _union(self.committers, self.reviewers)

    def plus(self, other: Team) -> Team:
        committers, reviewers = _union(self.committers, other.committers), _union(self.reviewers, other.reviewers)
        return replace(self, committers=committers, reviewers=reviewers)

    def narrowed(self, other: Team, rules: Rules) -> Team:
        """For two lists that both apply: those on both. If they could never reach the count, this list's people."""
        committers, voters = self.committers & other.committers, self.voters & other.voters
        return replace(
            self,
            committers=committers if len(committers) >= rules.approve_need_nums else self.committers,
            reviewers=voters if len(voters) >= rules.lgtm_need_nums else self.voters,
        )

    def module(self, name: str, rules: Rules) -> Module:
        counts = rules.lgtm_need_nums, rules.approve_need_nums
        return Module(name, self.committers, self.voters, *counts, self.source, self.line)


def root_name(repo: str) -> str:
    return f"repo-{repo}"


def named_apart(module: Module, taken: set[str]) -> Module:
    name, number = module.name, 1
    while name in taken:
        number += 1
        name = f"{module.name} #{number}"
    taken.add(name)
    return module if number == 1 else replace(module, name=name)


class Ownership:
    """One module for the whole repository. Subclasses carve others out of it."""

    def __init__(
        self, root: Module, people: Iterable[Person] = (), keepers: Iterable[str] = (), others: Iterable[Module] = ()
    ) -> None:
        self.root = root
        self.modules = (root, *others)
        self.keepers = frozenset(keepers)
        self.everyone = frozenset[str]().union(*{module.reviewers for module in self.modules})
        self.committers = frozenset[str]().union(*{module.committers for module in self.modules})
        self.people = directory(people)

    def module_of(self, path: str) -> Module:
        return self.root

    def examples(self) -> list[str]:
        """Paths that between them reach the modules, whether or not such files exist."""
        return [example("*")]

    def matching_nothing(self, paths: Collection[str]) -> list[Module]:
        return []

    def spelling(self, login: str) -> str:
        return self.people.get(login.lower(), Person(login)).spelling

    def display_name(self, login: str) -> str:
        person = self.people.get(login.lower(), Person(login))
        return person.name or person.spelling

    def as_one_module(self) -> Ownership:
        root = replace(self.root, committers=self.committers, reviewers=self.everyone)
        return Ownership(root, self.people.values(), self.keepers)


@dataclass(frozen=True, slots=True)
class Claim:
    module: Module
    pattern: Pattern


def subtree(module: Module) -> Claim:
    """A claim on the path or pattern that the module is named by, and on everything below it."""
    return Claim(module, Pattern(module.name))


class PatternOwnership(Ownership):
    """A path goes to the first claim that matches it, or else to `rest`."""

    def __init__(self, claims: Sequence[Claim], rest: Ownership, people: Iterable[Person] = ()) -> None:
        taken = {module.name for module in rest.modules}
        self._claimed = [named_apart(claim.module, taken) for claim in claims]
        self._patterns = tuple(claim.pattern for claim in claims)
        self._rest = rest
        try:
            self._match = path_matcher(self._patterns)
        except Invalid as problem:
            raise BrokenFile([Finding(claims[0].module.source, None, problem.text, is_error=True)]) from None
        super().__init__(rest.root, [*rest.people.values(), *people], rest.keepers, [*rest.modules[1:], *self._claimed])

    def module_of(self, path: str) -> Module:
        matches = self._match(path)
        return self._claimed[min(matches)] if matches else self._rest.module_of(path)

    def examples(self) -> list[str]:
        return self._rest.examples() + [example(pattern.text) for pattern in self._patterns]

    def matching_nothing(self, paths: Collection[str]) -> list[Module]:
        matched = {index for path in paths for index in self._match(path)}
        idle = [module for index, module in enumerate(self._claimed) if index not in matched]
        return self._rest.matching_nothing(paths) + idle
