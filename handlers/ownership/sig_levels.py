"""Which level of a SIG's files applies to a path on a branch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import reduce

from handlers.ownership.model import Ownership, PatternOwnership, Team, root_name, subtree
from handlers.ownership.patterns import EVERYTHING, specificity
from handlers.ownership.people import Person
from handlers.ownership.sig_files import Entry, Level, SigInfo
from handlers.rules import Rules


def sig_ownership(
    repo: str,
    branch: str,
    rules: Rules,
    sigs: Sequence[SigInfo],
    shared: Sequence[Level],
    maintainers: frozenset[str],
    people: Iterable[Person],
) -> Ownership:
    groups = [group for sig in sigs for group in sig.groups[repo.lower()]]
    if sigs[0].adds_up:
        root, directories = _added_up(repo, sigs)
    else:
        sig_team = sigs[0].team.plus(Team(sigs[0].path, committers=maintainers))
        root, directories = _replacing(groups, sig_team, rules), []
    shared_branches, own_branches = _for_branch(shared, branch), _for_branch(groups, branch)
    branches = shared_branches + own_branches
    root = _replacing(branches, root, rules)
    ranks = [
        [entry for level in shared_branches for entry in level.entries],
        [_on_branch(entry, branches, rules) for level in shared for entry in level.entries],
        [_on_branch(entry, shared_branches, rules) for level in own_branches for entry in level.entries],
        [_on_branch(entry, branches, rules) for group in groups for entry in group.entries]
        + [_on_branch(entry, branches, rules) for entry in directories],
    ]
    teams: dict[str, Team] = {}
    for number, rank in enumerate(ranks):
        # A branch's own path replaces the same path of its file's general list. Other repeats narrow each other.
        replaced = {entry.path for entry in ranks[number - 1]} if number % 2 else set()
        for entry in sorted(rank, key=lambda entry: specificity(entry.path), reverse=True):
            if entry.path not in replaced:
                teams[entry.path] = teams[entry.path].narrowed(entry.team, rules) if entry.path in teams else entry.team
    root = teams.pop(EVERYTHING, root)
    keepers = [login for level in branches for login in level.keepers]
    keepers += [login for sig in sigs for login in sig.keepers.get((repo.lower(), branch), ())]
    claims = [subtree(team.module(path, rules)) for path, team in teams.items()]
    return PatternOwnership(claims, Ownership(root.module(root_name(repo), rules), people, keepers))


def _for_branch(groups: Iterable[Level], branch: str) -> list[Level]:
    levels = (level for group in groups for level in group.branches)
    return [level for level in levels if any(fnmatchcase(branch, name) for name in level.names)]


def _replacing(levels: Iterable[Level], wider: Team, rules: Rules) -> Team:
    teams = [
        level.team if level.lists_committers else replace(level.team, committers=wider.committers)
        for level in levels
        if level.lists_committers or level.lists_reviewers
    ]
    return reduce(lambda first, second: first.narrowed(second, rules), teams) if teams else wider


def _on_branch(entry: Entry, branches: Sequence[Level], rules: Rules) -> Entry:
    team = entry.team
    for level in reversed(branches):
        if level.lists_committers:
            team = level.team.narrowed(team, rules)
        elif level.lists_reviewers:
            team = replace(team, reviewers=team.reviewers & level.team.reviewers)
    return Entry(entry.path, team)


def _added_up(repo: str, sigs: Sequence[SigInfo]) -> tuple[Team, list[Entry]]:
    """The people of the whole repository, and those of each directory that a group is limited to."""
    root = Team(sigs[0].path, sigs[0].groups[repo.lower()][0].team.line)
    directories: dict[str, Team] = {}
    for sig in sigs:
        members = sig.team.plus(Team(sig.path, committers=sig.maintainers))
        for group in sig.groups[repo.lower()]:
            if not group.directories:
                root = root.plus(group.team).plus(members)
            for entry in group.directories:
                directories[entry.path] = directories.get(entry.path, entry.team).plus(entry.team).plus(members)
    return root, [Entry(path, team) for path, team in directories.items()]
