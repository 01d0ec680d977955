"""What an edit to rules or ownership files would change: who gains or loses which right, and where."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from handlers.files.findings import BrokenFile, Finding, in_order, phrase
from handlers.files.kinds import is_community_file, is_policy_file
from handlers.files.lenient import MOST_FINDINGS
from handlers.ownership.audit import ANY_BRANCH, as_member, check_community_files, check_repo_files, governed_by
from handlers.ownership.model import Module, Ownership
from handlers.ownership.sources import Policy, Sources, TestsOrigin, build_policy
from handlers.rules import Rules
from handlers.texts import Text, say
from handlers.texts.markup import listing
from runners.selection import all_tests
from runners.settings import TestSettings

# The keys whose effect is told person by person.
_ABOUT_PEOPLE = frozenset({"modules", "branches", "trusted_authors", "branch_keepers"})


@dataclass(frozen=True, slots=True)
class EditReview:
    findings: tuple[Finding, ...]
    """An error means that the edit would break a file."""
    changes: tuple[Text, ...]
    """Plain text, not Markdown."""
    tests: TestSettings | None = None
    tests_origin: TestsOrigin | None = None
    """Of `tests`, the target branch's settings after the edit. None if the edit leaves no valid rules."""


@dataclass(frozen=True, slots=True, order=True)
class _Shift:
    sentence: str
    login: str
    module: str


def review_edit(
    before: Sources,
    after: Sources,
    edited: Collection[str],
    tree_paths: Collection[str],
    test_paths: Collection[str] = (),
) -> EditReview:
    """`test_paths` are the files that run under the rules of `before`, those in submodules included."""
    own = [path for path in edited if is_policy_file(path)]
    communal = [path for path in edited if after.is_community and is_community_file(path)]
    findings = check_repo_files(after, own, tree_paths) if own else []
    findings += check_community_files(after, communal) if communal else []
    old, new = _policy(before), _policy(after)
    if isinstance(old, Policy) and isinstance(new, BrokenFile):
        # Also a file that the edit brings into force without touching it, as by deleting the one that hid it.
        findings += new.findings
    if any(finding.is_error for finding in findings):
        return EditReview(_foremost(findings), ())
    changes: list[Text] = []
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    if isinstance(old, Policy) and isinstance(new, Policy):
        changes += _changed_rules(old.rules, new.rules)
        changes += _describe_removals(old.rules.tests, new.rules.tests, test_paths)
        changes += _changed_counts(old, new, tree_paths)
        for shift in _shifts(old, new, tree_paths):
            places[shift.sentence, shift.login].append(shift.module or after.repo)
    elif isinstance(new, Policy):
        changes.append(phrase("mended", repo=after.repo))
    mended = _shifts_in_members(before, after, communal, places)
    if mended:
        changes.append(phrase("mended", repo=listing(mended)))
    review = EditReview(_foremost(findings), (*_sentences(places), *changes))
    return replace(review, tests=new.rules.tests, tests_origin=new.tests_origin) if isinstance(new, Policy) else review


def _foremost(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    errors_first = sorted(in_order(findings), key=lambda finding: not finding.is_error)
    return tuple(in_order(errors_first[:MOST_FINDINGS]))


def _policy(sources: Sources) -> Policy | BrokenFile:
    try:
        return build_policy(sources)
    except BrokenFile as broken:
        return broken


def _shifts_in_members(
    before: Sources, after: Sources, edited: Collection[str], places: dict[tuple[str, str], list[str]]
) -> list[str]:
    """Adds to `places`, and returns the repositories whose files were broken before."""
    names: dict[str, str] = {}
    branches: dict[str, list[str]] = defaultdict(list)
    for sources in (before, after) if edited else ():
        for repo, named in governed_by(sources, edited).items():
            names[repo.lower()] = repo
            branches[repo.lower()] += named
    names.pop(after.repo.lower(), None)
    mended = []
    for key, repo in names.items():
        everywhere: set[_Shift] = set()
        for branch in dict.fromkeys(branches[key]):
            old, new = (_policy(as_member(sources, repo, branch)) for sources in (before, after))
            if isinstance(new, BrokenFile):
                break
            if isinstance(old, BrokenFile):
                mended.append(repo)
                break
            shifts = _shifts(old, new, ())
            for shift in (shift for shift in shifts if shift not in everywhere):
                module = "" if shift.module in ("", new.ownership.root.name) else f": {shift.module}"
                places[shift.sentence, shift.login].append(repo + (branch and f" ({branch})") + module)
            if branch == ANY_BRANCH:
                everywhere = set(shifts)
    return mended


def _counterparts(old: Ownership, new: Ownership, tree_paths: Iterable[str]) -> Iterator[tuple[str, Module, Module]]:
    """The modules that hold the same paths before and after, with the name of the more specific."""
    old_names, new_names = ({module.name: module for module in each.modules} for each in (old, new))
    pairs = {(old.module_of(path), new.module_of(path)) for path in (*old.examples(), *new.examples(), *tree_paths)}
    pairs |= {(module, new_names[name]) for name, module in old_names.items() if name in new_names}
    for was, now in pairs:
        is_removed = was.name not in new_names and now.name in old_names
        yield was.name if is_removed else now.name, was, now


def _shifts(old: Policy, new: Policy, tree_paths: Iterable[str]) -> list[_Shift]:
    shifts: set[_Shift] = set()

    def compare(right: str, was: frozenset[str], now: frozenset[str], module: str = "") -> None:
        shifts.update(_Shift(f"gains_{right}", new.ownership.spelling(login), module) for login in now - was)
        shifts.update(_Shift(f"loses_{right}", old.ownership.spelling(login), module) for login in was - now)

    for name, was, now in _counterparts(old.ownership, new.ownership, tree_paths):
        gone, come = was.reviewers - now.reviewers, now.reviewers - was.reviewers
        compare("both", gone & was.committers, come & now.committers, name)
        compare("lgtm", gone - was.committers, come - now.committers, name)
        compare("approve", was.committers - gone, now.committers - come, name)
    compare("merge", old.ownership.keepers, new.ownership.keepers)
    compare("tests", old.rules.trusted_authors, new.rules.trusted_authors)
    return sorted(shifts)


def _sentences(places: dict[tuple[str, str], list[str]]) -> Iterator[Text]:
    """One for all the people with the same change in the same places. Gains come first, and name everyone."""
    people = defaultdict(list)
    for (sentence, login), where in sorted(places.items()):
        people[sentence, tuple(where)].append(login)
    for (sentence, modules), logins in people.items():
        yield say(f"findings.{sentence}", people=", ".join(logins), places=listing(modules))


def _changed_counts(old: Policy, new: Policy, tree_paths: Iterable[str]) -> Iterator[Text]:
    """Those of modules, where the repository's own count does not tell the story."""
    changed = defaultdict(set)
    for name, was, now in _counterparts(old.ownership, new.ownership, tree_paths):
        for vote, counts, general in (
            ("/lgtm", (was.lgtm_need, now.lgtm_need), (old.rules.lgtm_need_nums, new.rules.lgtm_need_nums)),
            (
                "/approve",
                (was.approve_need, now.approve_need),
                (old.rules.approve_need_nums, new.rules.approve_need_nums),
            ),
        ):
            if counts[0] != counts[1] and counts != general:
                changed[vote, *counts].add(name)
    for (vote, before, after), names in sorted(changed.items()):
        yield phrase("count_changes", vote=vote, old=before, new=after, places=listing(sorted(names)))


def _changed_rules(old: Rules, new: Rules) -> Iterator[Text]:
    for key in Rules.model_fields:
        was, now = getattr(old, key), getattr(new, key)
        if key in _ABOUT_PEOPLE or was == now:
            continue
        if key == "tests" and was and now:
            keys = [name for name in type(now).model_fields if getattr(was, name) != getattr(now, name)]
            yield phrase("tests_change", keys=", ".join(keys))
        elif key == "tests":
            yield phrase("tests_on" if now else "tests_off")
        else:
            yield say("findings.rule_changes", key=key, old=_written(was), new=_written(now))


def _describe_removals(
    old: TestSettings | None, new: TestSettings | None, test_paths: Collection[str]
) -> Iterator[Text]:
    # Where pytest decides which files are tests, their names do not tell.
    kept = all_tests(test_paths, new, test_paths if new.uses_discovery else None) if new else []
    removed = {
        "findings.tests_removed": set(test_paths).difference(kept),
        "findings.checks_removed": set(old.checks if old else ()).difference(new.checks if new else ()),
    }
    return (say(key, count=len(names), names=listing(sorted(names))) for key, names in removed.items() if names)


def _written(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value).lower()
    labels = (rule.label + (f" ({', '.join(sorted(rule.operators))})" if rule.operators else "") for rule in value)
    return f"[{', '.join(labels)}]"
