"""`OWNERS` files, in the dialects of Ascend and MindSpore, of openGauss, and of Kubernetes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from posixpath import dirname, join

from handlers.files.document import Node
from handlers.files.lenient import Reading
from handlers.files.strict import Invalid, as_boolean
from handlers.ownership.expressions import MAX_INSTRUCTIONS, anywhere, matcher
from handlers.ownership.model import Module, Ownership, Team, named_apart, root_name
from handlers.ownership.patterns import example
from handlers.ownership.people import PeopleReader, Person
from handlers.rules import Rules

_APPROVING = ("approvers", "maintainers", "committers")
_WITHOUT_RIGHTS = ("labels", "emeritus_approvers", "emeritus_reviewers", "required_reviewers")
_TEAM_KEYS = (*_APPROVING, "reviewers", *_WITHOUT_RIGHTS)
_FILE_KEYS = (*_TEAM_KEYS, "options", "files", "filters", "branch_keeper", "repositories")
_LIMITING = ("options", "no_parent_owners", "files", "filters", "repositories", "repo")


@dataclass(frozen=True, slots=True)
class Filter:
    written: str
    regex: str
    team: Team


@dataclass(frozen=True, slots=True)
class OwnersFile:
    team: Team
    no_parent_owners: bool
    files: tuple[Filter, ...]
    """For files directly in the folder, by their whole path. They replace everyone else."""
    filters: tuple[Filter, ...]
    """For every path below the folder, by its part below. They add to everyone else."""
    repositories: Mapping[str, Team]
    keepers: frozenset[str]
    people: tuple[Person, ...]


@dataclass(frozen=True, slots=True)
class Aliases:
    members: Mapping[str, frozenset[str]]
    people: tuple[Person, ...]

    def expand(self, names: frozenset[str]) -> frozenset[str]:
        return frozenset(login for name in names for login in self.members.get(name, (name,)))


@lru_cache(maxsize=4096)
def read_owners(path: str, content: bytes) -> Reading[OwnersFile]:
    reader = _OwnersReader(path, _LIMITING)
    return reader.read(lambda: reader.owners(reader.document(content)))


@lru_cache(maxsize=64)
def read_aliases(path: str, content: bytes) -> Reading[Aliases]:
    # An alias that went missing would be read as a login, which a stranger can register.
    reader = PeopleReader(path, limiting=("aliases",))

    def interpret() -> Aliases:
        root = reader.document(content)
        fields = reader.fields(root, path, ("aliases",))
        if root.value and "aliases" not in fields:
            reader.fail(root.line, "missing_key", key="aliases")
        lists = reader.mapping(fields.get("aliases"), "aliases")
        members = {name.strip().lower(): reader.logins(lists, name) for name in lists}
        return Aliases({name: logins.difference(members) for name, logins in members.items()}, reader.people)

    return reader.read(interpret)


class _OwnersReader(PeopleReader):
    def owners(self, root: Node) -> OwnersFile:
        fields = self.fields(root, self.path, _FILE_KEYS)
        team, filters = self._team(fields, root.line), self._filters(fields, "filters")
        return OwnersFile(
            reduce(Team.plus, (each.team for each in filters if each.written == ".*"), team),
            self._no_parent_owners(fields),
            self._filters(fields, "files"),
            tuple(each for each in filters if each.written != ".*"),
            self._repositories(fields),
            self.logins(fields, "branch_keeper"),
            self.people,
        )

    def _team(self, fields: dict[str, Node], line: int) -> Team:
        committers = frozenset(login for key in _APPROVING for login in self.logins(fields, key))
        return Team(self.path, line, committers, self.logins(fields, "reviewers"))

    def _no_parent_owners(self, fields: dict[str, Node]) -> bool:
        known = ("no_parent_owners", "auto_approve_unowned_subfolders")
        node = self.fields(fields.get("options"), "options", known).get("no_parent_owners")
        if node and as_boolean(node.value) is None:
            self.fail(node.line, "needs_boolean", key="no_parent_owners")
        return bool(node and as_boolean(node.value))

    def _filters(self, fields: dict[str, Node], key: str) -> tuple[Filter, ...]:
        filters, instructions = [], 0
        for written, node in self.mapping(fields.get(key), key).items():
            team = self._team(self.fields(node, written, _TEAM_KEYS), node.line)
            try:
                regex, size = anywhere(written)
            except Invalid as problem:
                self.refuse(node.line, problem)
                break
            instructions += size
            if instructions > MAX_INSTRUCTIONS:
                self.fail(node.line, "intricate_regexes")
                break
            filters.append(Filter(written, regex, team))
        return tuple(filters)

    def _repositories(self, fields: dict[str, Node]) -> dict[str, Team]:
        teams: dict[str, Team] = {}
        for row in self.rows(fields, "repositories"):
            group = self.fields(row, "repositories", ("repo", *_TEAM_KEYS))
            team = self._team(group, row.line)
            for name, _ in self.required_texts(group, "repo", row.line):
                teams.setdefault(name.strip("/").lower(), team)
        return teams


class _Directory:
    """A folder that has an OWNERS file."""

    def __init__(self, path: str, file: OwnersFile, parent: _Directory | None) -> None:
        self.path = path
        self.file = file
        inherited = None if file.no_parent_owners else parent
        self.team: Team = file.team.plus(inherited.team) if inherited else file.team
        self.filtering: list[_Directory] = ([self] if file.filters else []) + (inherited.filtering if inherited else [])
        self.match_files = matcher(tuple(each.regex for each in file.files))
        self.match_filters = matcher(tuple(each.regex for each in file.filters))

    def replacing(self, path: str) -> tuple[Filter, ...]:
        if not self.file.files or path.rpartition("/")[0] != self.path:
            return ()
        return tuple(self.file.files[index] for index in self.match_files(path))

    def adding(self, path: str) -> tuple[Filter, ...]:
        return tuple(
            folder.file.filters[index]
            for folder in self.filtering
            for index in folder.match_filters(path.removeprefix(f"{folder.path}/"))
        )


class FolderOwnership(Ownership):
    """A module for each folder with an OWNERS file, and for each combination of filters that a path there matches."""

    def __init__(self, repo: str, rules: Rules, readings: Mapping[str, OwnersFile | None], aliases: Aliases) -> None:
        """A broken file is None in `readings`. It inherits nobody, since it may have set `no_parent_owners`."""
        self._broken_paths = {path for path, file in readings.items() if file is None}
        files = {
            path: file or OwnersFile(Team(path), True, (), (), {}, frozenset(), ()) for path, file in readings.items()
        }
        self._repo = repo
        self._rules = rules
        self._taken: set[str] = set()
        self._made: dict[tuple[_Directory, tuple[Filter, ...]], Module] = {}
        self._folders = {"": _Directory("", OwnersFile(Team("OWNERS"), False, (), (), {}, frozenset(), ()), None)}
        for path in sorted(files, key=lambda path: (path.count("/"), path)):
            folder = dirname(path)
            self._folders[folder] = _Directory(folder, _as_seen_by(repo, files[path], aliases), self._nearest(folder))
        root, *others = (self._module(folder, ()) for folder in self._folders.values())
        others += [self._module(folder, (each,)) for folder, each in self._filters()]
        people = [*(person for file in files.values() for person in file.people), *aliases.people]
        super().__init__(root, people, aliases.expand(self._folders[""].file.keepers), others)

    def module_of(self, path: str) -> Module:
        # The owners of the directory above may repair a broken file.
        folder = self._nearest(dirname(path) if path in self._broken_paths else path)
        has_filters = folder.file.files or folder.filtering
        return self._module(folder, folder.replacing(path) or folder.adding(path) if has_filters else ())

    def examples(self) -> list[str]:
        return [join(path, example("*")) for path in self._folders]

    def matching_nothing(self, paths: Collection[str]) -> list[Module]:
        matched: set[Filter] = set()
        for path in paths:
            folder = self._nearest(path)
            matched.update(folder.replacing(path), folder.adding(path))
        return [self._module(folder, (each,)) for folder, each in self._filters() if each not in matched]

    def _filters(self) -> list[tuple[_Directory, Filter]]:
        return [(folder, each) for folder in self._folders.values() for each in folder.file.files + folder.file.filters]

    def _nearest(self, path: str) -> _Directory:
        while (path := path.rpartition("/")[0]) not in self._folders:
            pass
        return self._folders[path]

    def _module(self, folder: _Directory, filters: tuple[Filter, ...]) -> Module:
        if module := self._made.get((folder, filters)):
            return module
        teams = [each.team for each in filters]
        if filters and filters[0] in folder.file.files:
            team = reduce(lambda first, second: first.narrowed(second, self._rules), teams)
        else:
            team = reduce(Team.plus, [*teams, folder.team])
        name = folder.path or root_name(self._repo)
        if filters:
            name += f" [{', '.join(each.written for each in filters)}]"
        module = self._made[folder, filters] = named_apart(team.module(name, self._rules), self._taken)
        return module


def _as_seen_by(repo: str, file: OwnersFile, aliases: Aliases) -> OwnersFile:
    """With the aliases expanded and, if the file has a group for this repository, that group's people alone."""

    def expanded(team: Team) -> Team:
        return replace(team, committers=aliases.expand(team.committers), reviewers=aliases.expand(team.reviewers))

    name = repo.lower()
    team = file.repositories.get(name) or file.repositories.get(name.partition("/")[2]) or file.team
    files, filters = (tuple(replace(f, team=expanded(f.team)) for f in each) for each in (file.files, file.filters))
    return replace(file, team=expanded(team), files=files, filters=filters)
