"""Reading a community's files: `sig-info.yaml` in every dialect, `org-info.yaml` and `shared_config.yaml`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from handlers.files.document import Node
from handlers.files.findings import Finding
from handlers.files.lenient import Reading, text_of
from handlers.files.strict import Invalid
from handlers.ownership.expressions import MAX_LENGTH
from handlers.ownership.model import Team
from handlers.ownership.patterns import normalise
from handlers.ownership.people import PeopleReader, Person

MAX_PLACES = 20_000

_SEPARATORS = re.compile(r"[\s,;，；、]+")
_LIMITING = ("repositories", "repo", "entry_configs", "path", "branch_configs", "branch", "directory", "directories")
_ABOUT = ("name", "description", "mailing_list", "meeting_url", "meeting_whiteboard_url", "mature_level", "created_on")
_ROLES = ("committers", "reviewers")
_SIG_KEYS = (*_ABOUT, *_ROLES, "sig_label", "sig_link", "mentors", "maintainers", "repositories", "branches")
_GROUP_KEYS = ("repo", *_ROLES, "contributors", "entry_configs", "branch_configs")
_MEMBER_KEYS = ("maintainers", "repo_admin", "directory", "directories")
_BRANCH_KEYS = ("branch", *_ROLES, "contributors", "branch_keeper", "entry_configs")


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    team: Team


@dataclass(frozen=True, slots=True)
class Level:
    """A repository group, or one of its branch entries."""

    team: Team
    lists_committers: bool
    lists_reviewers: bool
    entries: tuple[Entry, ...]
    names: tuple[str, ...] = ()
    """The branches that it is for."""
    keepers: frozenset[str] = frozenset()
    branches: tuple[Level, ...] = ()
    directories: tuple[Entry, ...] = ()
    """MindSpore's: the only paths on which the group's people have rights."""


@dataclass(frozen=True, slots=True)
class SigInfo:
    path: str
    name: str
    adds_up: bool
    """The openEuler family: a repository's people join the SIG's. In Ascend and CANN they replace them."""
    maintainers: frozenset[str]
    team: Team
    groups: Mapping[str, list[Level]]
    """By the repository's name in lower case."""
    spellings: Mapping[str, str]
    keepers: Mapping[tuple[str, str], frozenset[str]]
    people: tuple[Person, ...]
    errors: Mapping[str, tuple[Finding, ...]]
    """By the repository's name in lower case, the errors in its groups. They do not affect other repositories."""


@dataclass(frozen=True, slots=True)
class OrgInfo:
    tc_members: Team
    maintainers: Mapping[str, Team]
    """By the SIG's name in lower case."""
    people: tuple[Person, ...]


@dataclass(frozen=True, slots=True)
class SharedConfig:
    level: Level
    people: tuple[Person, ...]


@lru_cache(maxsize=1024)
def read_sig_info(path: str, content: bytes, forge_kind: str | None) -> Reading[SigInfo]:
    reader = _SigReader(path, _LIMITING, forge_kind)
    return reader.read(lambda: reader.sig_info(reader.document(content)))


@lru_cache(maxsize=64)
def read_org_info(path: str, content: bytes, forge_kind: str | None) -> Reading[OrgInfo]:
    reader = _SigReader(path, ("tc_members", "sigs", "sig_name", "maintainers"), forge_kind)
    return reader.read(lambda: reader.org_info(reader.document(content)))


@lru_cache(maxsize=64)
def read_shared_config(path: str, content: bytes, forge_kind: str | None) -> Reading[SharedConfig]:
    reader = _SigReader(path, _LIMITING, forge_kind)

    def interpret() -> SharedConfig:
        fields = reader.fields(reader.document(content), path, ("branch_configs", "entry_configs"))
        level = reader.level(fields, 1)
        reader.limit_size([[level]])
        return SharedConfig(level, reader.people)

    return reader.read(interpret)


def _hides_repositories(row: Node) -> bool:
    nodes = list(row.walk())
    repo_nodes = [
        child
        for node in nodes
        if isinstance(node.value, dict)
        for key, child in node.value.items()
        if "repo" in key.lower() and key != "repo_admin"
    ]
    has_other_rows = any(not isinstance(each.value, str) for node in repo_nodes for each in node.rows)
    return len(repo_nodes) > 1 or has_other_rows or any(node.repeats for node in nodes)


class _SigReader(PeopleReader):
    def sig_info(self, root: Node) -> SigInfo:
        fields = self.fields(root, self.path, _SIG_KEYS)
        name, adds_up = text_of(fields.get("name")), "maintainers" in fields
        folder = re.search(r"(?:^|/)sigs?/([^/]+)/sig-info\.yaml$", self.path)
        if folder and name and folder[1].lower() != name.lower():
            self.warn(fields["name"].line, "sig_name_differs", name=name, folder=folder[1])
        maintainers, team = self.persons(fields, "maintainers"), self._team(fields, 1)
        groups, spellings = defaultdict(list), {}
        errors: dict[str, tuple[Finding, ...]] = {}
        for row in self.rows(fields, "repositories"):
            start = self.count_findings()
            repos, group = self._group(row, adds_up)
            # After a lost `-` or a wrong indentation, a row can hold repositories that were not read as such.
            group_errors = self.isolate_errors(start) if repos and not _hides_repositories(row) else ()
            for repo in repos:
                errors[repo.lower()] = (*errors.get(repo.lower(), ()), *group_errors)
                groups[repo.lower()].append(group)
                spellings[repo.lower()] = repo
        self.limit_size(groups.values())
        keepers = self._keepers(fields)
        return SigInfo(
            self.path, name, adds_up, maintainers, team, dict(groups), spellings, keepers, self.people, errors
        )

    def org_info(self, root: Node) -> OrgInfo:
        fields = self.fields(root, self.path, ("name", "description", "tc_members", "sigs"))
        tc_members = Team(self.path, root.at("tc_members").line, self.persons(fields, "tc_members"))
        maintainers: dict[str, Team] = {}
        for row in self.rows(fields, "sigs"):
            sig = self.fields(row, "sigs", ("sig_name", "maintainers"))
            name, team = text_of(sig.get("sig_name")), Team(self.path, row.line, self.persons(sig, "maintainers"))
            if not name:
                self.warn(row.line, "missing_key", key="sig_name")
            elif maintainers.setdefault(name.lower(), team) is not team:
                self.warn(row.line, "repeated_key_ignored", key=name)
        return OrgInfo(tc_members, maintainers, self.people)

    def level(self, fields: dict[str, Node], line: int) -> Level:
        committers, reviewers = (role in fields and bool(fields[role].value) for role in _ROLES)
        team = self._team(fields, line)
        branches = tuple(self._branch(row) for row in self.rows(fields, "branch_configs"))
        return Level(team, committers, reviewers, self._entries(fields), branches=branches)

    def limit_size(self, groups_by_repo: Iterable[list[Level]]) -> None:
        """Anyone can propose an edit, and reviewing it compares every path on every branch of every repository."""
        size = 0
        for groups in groups_by_repo:
            branches = [branch for group in groups for branch in group.branches]
            paths = sum(len(level.entries) + len(level.directories) for level in (*groups, *branches))
            size += (1 + sum(len(branch.names) for branch in branches)) * (len(groups) + paths)
            if size > MAX_PLACES:
                self.fail(1, "too_many_places", limit=MAX_PLACES)
                return

    def _team(self, fields: dict[str, Node], line: int) -> Team:
        return Team(self.path, line, self.persons(fields, "committers"), self.persons(fields, "reviewers"))

    def _group(self, row: Node, adds_up: bool) -> tuple[list[str], Level]:
        fields = self.fields(row, "repositories", (*_GROUP_KEYS, *_MEMBER_KEYS) if adds_up else _GROUP_KEYS)
        group = self.level(fields, row.line)
        members = self.persons(fields, "maintainers") | self.persons(fields, "repo_admin")
        team = group.team.plus(Team(self.path, committers=members))
        if "repo" not in fields:
            self.fail(row.line, "missing_key", key="repo")
        repos: list[str] = []
        limits = [fields]
        for repo in self.rows(fields, "repo"):
            if isinstance(repo.value, dict) and adds_up:
                self.warn(repo.line, "mapping_in_repo")
                limits.append(self._limits_in(repo, repos))
            else:
                repos += self._repo_name(repo)
        paths = [path for limit in limits for key in ("directory", "directories") for path in self.texts(limit, key)]
        return repos, replace(group, team=team, directories=tuple(self._at_paths(paths, team, limits_rights=True)))

    def _limits_in(self, row: Node, repos: list[str]) -> dict[str, Node]:
        """`- directories: [...]` as a row of its own, or below a row `- owner/name:`."""
        limits: dict[str, Node] = {}
        for key, node in self.mapping(row, "repo").items():
            if "/" in key:
                repos += self._repo_name(Node(key, node.line))
                limits |= self.fields(node, key, ("directory", "directories"))
            else:
                limits |= self.fields(Node({key: node}, node.line), "repo", ("directory", "directories"))
        return limits

    def _repo_name(self, node: Node) -> list[str]:
        if not isinstance(node.value, str):
            self.fail(node.line, "needs_text", key="repo")
            return []
        written = text_of(node)
        # Ignoring an address, or several names on one row, would leave those repositories to other files.
        words = (re.sub(r"^https?://[^/]+", "", word) for word in _SEPARATORS.split(written) if word != "-")
        names = [word.strip("/").removesuffix(".git") for word in words if word]
        valid_names = [name for name in names if re.fullmatch(r"[\w.+-]+/[\w.+-]+", name)]
        if valid_names and valid_names != [written]:
            self.warn(node.line, "read_as", key=written, meant=", ".join(valid_names))
        elif not valid_names:
            self.warn(node.line, "bad_repo_name", name=written)
        return valid_names

    def _branch(self, row: Node) -> Level:
        fields = self.fields(row, "branch_configs", _BRANCH_KEYS)
        names: list[str] = []
        for written, line in self.required_texts(fields, "branch", row.line):
            if len(written) > MAX_LENGTH:
                self.fail(line, "bad_branch", branch=written)
            elif _SEPARATORS.search(written):
                self.warn(line, "several_branches", branch=written)
                names += filter(None, _SEPARATORS.split(written))
            names.append(written)
        level = self.level(fields, row.line)
        return replace(level, names=tuple(names), keepers=self.persons(fields, "branch_keeper"))

    def _entries(self, fields: dict[str, Node]) -> tuple[Entry, ...]:
        entries: list[Entry] = []
        for row in self.rows(fields, "entry_configs"):
            entry = self.fields(row, "entry_configs", ("path", *_ROLES, "contributors"))
            entries += self._at_paths(self.required_texts(entry, "path", row.line), self._team(entry, row.line))
        first: dict[str, Entry] = {}
        for each in entries:
            if first.setdefault(each.path, each) is not each:
                self.warn(each.team.line or 1, "path_again", path=each.path)
        return tuple(entries)

    def _at_paths(self, paths: list[tuple[str, int]], team: Team, *, limits_rights: bool = False) -> list[Entry]:
        entries = []
        for path, line in paths:
            try:
                entries.append(Entry(normalise(path), replace(team, line=line)))
            except Invalid as problem:
                # Without its `directory`, a group would have rights everywhere.
                (self.refuse if limits_rights else self.skip)(line, problem)
            if re.search(r"[\s,，]", path):
                self.warn(line, "several_paths", path=path)
        return entries

    def _keepers(self, fields: dict[str, Node]) -> dict[tuple[str, str], frozenset[str]]:
        keepers: dict[tuple[str, str], frozenset[str]] = {}
        for row in self.rows(fields, "branches"):
            entry = self.fields(row, "branches", ("repo_branch", "keeper"))
            logins = self.persons(entry, "keeper")
            for pair in self.rows(entry, "repo_branch"):
                place = self.fields(pair, "repo_branch", ("repo", "branch"))
                key = text_of(place.get("repo")).strip("/").lower(), text_of(place.get("branch"))
                keepers[key] = keepers.get(key, frozenset()) | logins
        return keepers
