"""Checking files beyond their syntax: counts that can never be reached, and paths that match nothing."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from posixpath import basename
from typing import Any

from handlers.files.findings import BrokenFile, Finding, in_order, phrase, warning
from handlers.files.kinds import (
    ALIASES_FILE,
    COMMUNITY_KINDS,
    DUKOU_FILE,
    ROBOT_FILE,
    Kind,
    is_community_file,
    kind_of,
    proper_name,
)
from handlers.files.layers import read_dukou, read_robot
from handlers.files.lenient import Reading
from handlers.files.test_patterns import check_test_patterns
from handlers.ownership.codeowners import read_codeowners
from handlers.ownership.community import Community, is_above
from handlers.ownership.model import Module, Ownership, root_name
from handlers.ownership.owners_files import read_aliases, read_owners
from handlers.ownership.sig_files import Level, read_org_info, read_shared_config, read_sig_info
from handlers.ownership.sig_levels import sig_ownership
from handlers.ownership.sources import Sources, build_policy, layers_of, misnamed_files
from handlers.rules import Rules

# No branch can have this name, so it stands for all those without an entry of their own.
ANY_BRANCH = ""
MOST_BRANCHES = 50

_READERS: dict[Kind, Callable[[str, bytes], Reading[Any]]] = {
    Kind.DUKOU: read_dukou,
    Kind.ROBOT: read_robot,
    Kind.OWNERS: read_owners,
    Kind.ALIASES: read_aliases,
    Kind.CODEOWNERS: read_codeowners,
}
_COMMUNITY_READERS: dict[Kind, Callable[[str, bytes, str | None], Reading[Any]]] = {
    Kind.SIG_INFO: read_sig_info,
    Kind.ORG_INFO: read_org_info,
    Kind.SHARED_CONFIG: read_shared_config,
}


def check_file(
    path: str, content: bytes, forge_kind: str | None = None, tree_paths: Collection[str] | None = None
) -> list[Finding]:
    """One file alone. A name that stands for no other kind is read as `dukou.yaml`."""
    kind = kind_of(path) or Kind.DUKOU
    findings = list(_read(kind, path, content, forge_kind))
    if any(finding.is_error for finding in findings):
        return findings
    if kind is Kind.SIG_INFO:
        findings += _sig_alone(path, content, forge_kind)
    elif kind in (Kind.DUKOU, Kind.CODEOWNERS):
        place = DUKOU_FILE if kind is Kind.DUKOU else str(kind)
        alone = Sources("OWNER/REPO", ANY_BRANCH, forge_kind or "", repo_files={place: content})
        findings += [replace(finding, path=path) for finding in check_repo_files(alone, [place], tree_paths)]
    return in_order(findings)


def _read(kind: Kind, path: str, content: bytes, forge_kind: str | None) -> tuple[Finding, ...]:
    if kind in COMMUNITY_KINDS:
        return _COMMUNITY_READERS[kind](path, content, forge_kind).findings
    return _READERS[kind](path, content).findings


def _sig_alone(path: str, content: bytes, forge_kind: str | None) -> Iterator[Finding]:
    sig = read_sig_info(path, content, forge_kind).use([])
    # Repositories of the same groups have the same owners.
    for repo in {tuple(map(id, groups)): repo for repo, groups in reversed(list(sig.groups.items()))}.values():
        groups, name = sig.groups[repo], sig.spellings[repo]
        for branch in _branches_of(groups):
            try:
                ownership = sig_ownership(name, branch, Rules(), [sig], [], frozenset(), ())
            except BrokenFile as broken:
                yield from broken.findings
                return
            # Where org-info.yaml would add the SIG's maintainers, this file alone does not tell.
            is_complete = sig.adds_up or all(group.lists_committers for group in groups)
            for module in ownership.modules[0 if is_complete else 1 :]:
                yield from _out_of_reach(module)


def check_repo_files(sources: Sources, paths: Collection[str], tree_paths: Collection[str] | None) -> list[Finding]:
    """These files of a repository, beside its others. Without `tree_paths`, patterns are not tried."""
    read = [path for path in paths if path in sources.repo_files and proper_name(path) == path]
    kinds = {path: Kind(basename(path)) for path in read}
    findings = [finding for finding in misnamed_files(sources) if finding.path in paths]
    own = [each for path, kind in kinds.items() for each in _read(kind, path, sources.repo_files[path], None)]
    try:
        named = [name for layer in layers_of(sources, []) for name in layer.data.get("branches") or ()]
        branches = list(dict.fromkeys([sources.branch, *named]))[:MOST_BRANCHES]
        policies = [build_policy(replace(sources, branch=branch)) for branch in branches]
    except BrokenFile as broken:
        return in_order(findings + own + [finding for finding in broken.findings if finding.path in kinds])
    ownership = policies[0].ownership
    unused = [path for path in kinds if not _is_used(path, ownership)]
    findings += [warning(path, None, "not_in_force", source=ownership.root.source) for path in unused]
    findings += [replace(finding, is_error=False) if finding.path in unused else finding for finding in own]
    sets_counts = bool({DUKOU_FILE, ROBOT_FILE, ALIASES_FILE}.intersection(paths).difference(unused))
    for policy in policies:
        # The root of a repository whose owners are nowhere in sight may have them in a community that we do not see.
        has_owners = policy.rules.modules or policy.ownership.everyone
        for module in policy.ownership.modules if has_owners else ():
            if sets_counts or module.source in kinds:
                findings += _out_of_reach(module)
    if tree_paths is not None:
        idle = (module for module in ownership.matching_nothing(tree_paths) if module.source in kinds)
        findings += _matching_nothing(idle, tree_paths)
        if DUKOU_FILE in kinds and (settings := policies[0].rules.tests):
            findings += check_test_patterns(
                settings, read_dukou(DUKOU_FILE, sources.repo_files[DUKOU_FILE]).use([]), tree_paths
            )
    return in_order(findings)


def _is_used(path: str, ownership: Ownership) -> bool:
    source = ownership.root.source
    if path in (DUKOU_FILE, ROBOT_FILE):
        return True
    return path == source if kind_of(path) is Kind.CODEOWNERS else source == Kind.OWNERS


def _matching_nothing(modules: Iterator[Module], tree_paths: Collection[str]) -> Iterator[Finding]:
    folders = {path[:end] for path in tree_paths for end, character in enumerate(f"{path}/") if character == "/"}
    by_lower_case = {folder.lower(): folder for folder in folders}
    for module in modules:
        other_case = by_lower_case.get(module.name.lower().rstrip("/"))
        hint = phrase("did_you_mean", nearest=other_case) if other_case else phrase("paths_start_at_root")
        yield warning(module.source, module.line, "matches_nothing", module=module.name, hint=hint)


def _out_of_reach(module: Module) -> Iterator[Finding]:
    if not module.reviewers:
        key = "nobody_for_the_rest" if module.name.startswith(root_name("")) else "nobody"
        yield warning(module.source, module.line, key, module=module.name)
        return
    for vote, pool, need in (
        ("/approve", module.committers, module.approve_need),
        ("/lgtm", module.reviewers, module.lgtm_need),
    ):
        if len(pool) < need:
            values = {"module": module.name, "vote": vote, "need": need, "have": len(pool)}
            yield warning(module.source, module.line, "out_of_reach", **values)


def _branches_of(groups: Collection[Level]) -> list[str]:
    """One branch for each entry; its other names have the same people."""
    names = (level.names[0] for group in groups for level in group.branches if level.names)
    return [ANY_BRANCH, *dict.fromkeys(names)]


def governed_by(sources: Sources, paths: Collection[str]) -> dict[str, list[str]]:
    """The repositories whose owners these community files bear on, each with the branches that have entries."""
    files = sources.community_files
    shared = {
        path: config.level
        for path in files
        if kind_of(path) is Kind.SHARED_CONFIG
        and (config := read_shared_config(path, files[path], sources.forge_kind).content)
    }
    wide = [path for path in paths if kind_of(path) in (Kind.ORG_INFO, Kind.SHARED_CONFIG)]
    governed: dict[str, list[str]] = {}
    for path, reading in Community(files, sources.forge_kind).sigs.items():
        if (sig := reading.content) and (path in paths or any(is_above(each, path) for each in wide)):
            above = [level for each, level in shared.items() if is_above(each, path)]
            for repo, groups in sig.groups.items():
                names = [name for group in (*groups, *above) for level in group.branches for name in level.names]
                names += [branch for kept, branch in sig.keepers if kept == repo]
                governed.setdefault(sig.spellings[repo], [ANY_BRANCH]).extend(names)
    return governed


def as_member(sources: Sources, repo: str, branch: str) -> Sources:
    """Another repository of the community, as far as it can be seen from there: without its own rules."""
    return replace(sources, repo=repo, branch=branch, repo_rules={}, repo_files={})


def check_community_files(sources: Sources, paths: Collection[str]) -> list[Finding]:
    """These files of a community repository, beside its others."""
    files = sources.community_files
    checked = [path for path in paths if path in files and is_community_file(path)]
    findings = [each for path in checked for each in _read(Kind(basename(path)), path, files[path], sources.forge_kind)]
    for repo, branches in governed_by(sources, checked).items():
        for branch in dict.fromkeys(branches):
            try:
                modules = build_policy(as_member(sources, repo, branch)).ownership.modules
            except BrokenFile as broken:
                findings += [finding for finding in broken.findings if finding.path in checked]
                break
            findings += [each for module in modules if module.source in checked for each in _out_of_reach(module)]
    return in_order(findings)
