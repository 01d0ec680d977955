"""The rules and owners in force on a branch, read from git."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field, replace

from async_lru import alru_cache

from bot.context import Repo
from bot.edit_review import review_under_cap
from bot.git.files import LARGEST_FILE, Files, TooLarge, all_paths, find_files
from bot.git.mirror import Denied, Mirror, MissingRef
from bot.privacy import contains_private_test
from bot.store.cell import Cell
from bot.testing.contents import Scope
from handlers.commands.ledger import digest
from handlers.files.findings import BrokenFile, Finding
from handlers.files.kinds import DUKOU_FILE
from handlers.policy import EditReview, Policy, Sources, TestsOrigin, build_policy, is_community_file, is_policy_file
from handlers.redaction import hide_removed_tests
from handlers.snapshot import Content
from handlers.texts import say
from runners.settings import TestSettings

ORG_FILE = ".infra/robot.yaml"
ASK_AGAIN_SECONDS = 60

_absent_since: dict[Mirror, float] = {}


@dataclass(frozen=True, slots=True)
class Commits:
    own: str
    community: str = ""
    infrastructure: str = ""


@dataclass(frozen=True, slots=True)
class Origin:
    """All that a policy is built from, in a form that is cheap to compare."""

    repo: Repo = field(compare=False, repr=False)
    settings: str
    branch: str
    own: Files
    community: Files
    infrastructure: Files
    isolates_errors: bool = field(default=False, repr=False)

    async def sources(self) -> Sources:
        repo, settings = self.repo, self.repo.settings
        try:
            return Sources(
                repo=repo.name,
                branch=self.branch,
                forge_kind=repo.forge.settings.kind,
                org_rules=settings.org_rules,
                repo_rules=settings.repo_rules,
                org_file=(await self.infrastructure.read(_infrastructure(repo).git)).get(ORG_FILE),
                repo_files=await self.own.read(repo.mirror.git),
                community=settings.community,
                community_files=await self.community.read(_community(repo).git),
                isolates_errors=self.isolates_errors,
            )
        except TooLarge as error:
            text = say("status.file_too_large", megabytes=LARGEST_FILE >> 20)
            raise BrokenFile((Finding(error.path, None, text, True),)) from None


@dataclass(frozen=True, slots=True)
class InForce:
    policy: Policy | None
    """None if the files are broken and we never saw them whole."""
    broken: tuple[Finding, ...]
    newest: Origin
    commits: Commits

    @property
    def stamp(self) -> str:
        """Most edits to a community's files are about other repositories, and leave this as it is."""
        if not self.policy or self.broken or self.commits.community in ("", self.commits.own):
            return digest(repr(self.newest))
        ownership = self.policy.ownership
        modules = [(each.name, sorted(each.committers), sorted(each.reviewers)) for each in ownership.modules]
        owners = (self.policy.sig_info, modules, sorted(ownership.keepers), sorted(ownership.people.items()))
        return digest(repr((replace(self.newest, community=Files()), owners)))


def _community(repo: Repo) -> Mirror:
    return repo.site.mirror(repo.settings.community or repo.name)


def _infrastructure(repo: Repo) -> Mirror:
    return repo.site.mirror(repo.settings.infrastructure or f"{repo.name.partition('/')[0]}/infrastructure")


def _is_org_file(path: str) -> bool:
    return path == ORG_FILE


async def _community_tip(repo: Repo) -> str:
    return await _community(repo).default_tip() if repo.settings.community else ""


async def _infrastructure_tip(repo: Repo) -> str:
    """An organisation need not have that repository. But once it has been read, a refusal is an outage."""
    mirror = _infrastructure(repo)
    if time.monotonic() - _absent_since.get(mirror, float("-inf")) < ASK_AGAIN_SECONDS:
        return ""
    seen = Cell(repo.bot.redis, bool, "forge", repo.site.name, "has", *mirror.git.path.parts[-2:])
    try:
        tip = await mirror.default_tip()
    except Denied, MissingRef:
        if repo.settings.infrastructure or await seen.get():
            raise
        _absent_since[mirror] = time.monotonic()
        return ""
    await seen.set(True, only_if_absent=True)
    return tip


async def outside_tips(repo: Repo) -> tuple[str, str]:
    return await asyncio.gather(_community_tip(repo), _infrastructure_tip(repo))


async def _origin(repo: Repo, branch: str, commits: Commits) -> Origin:
    own = await find_files(repo.mirror.git, commits.own, is_policy_file)
    community = infrastructure = Files()
    if commits.community:
        community = await find_files(_community(repo).git, commits.community, is_community_file)
    if commits.infrastructure:
        infrastructure = await find_files(_infrastructure(repo).git, commits.infrastructure, _is_org_file)
    settings = repo.settings
    described = repr((repo.id, settings.community, settings.org_rules, settings.repo_rules))
    return Origin(repo, described, branch, own, community, infrastructure)


@alru_cache(maxsize=256)
async def _build(origin: Origin) -> Policy | tuple[Finding, ...]:
    try:
        return await asyncio.to_thread(build_policy, await origin.sources())
    except BrokenFile as error:
        return error.findings


async def _still_held(repo: Repo, commits: Commits) -> bool:
    # The three can be one repository, so this is no mapping.
    pairs = (
        (repo.mirror, commits.own),
        (_community(repo), commits.community),
        (_infrastructure(repo), commits.infrastructure),
    )
    return all([await mirror.has(commit) for mirror, commit in pairs if commit])


async def _check_tests_origin(repo: Repo, policy: Policy, base: str, commits: Commits) -> Policy:
    """Where the default branch has test settings, a branch without any was overlooked, and does not get defaults."""
    if policy.tests_origin is not TestsOrigin.DEFAULT or (default_tip := await repo.mirror.default_tip()) == base:
        return policy
    default = await _build(replace(await _origin(repo, "", replace(commits, own=default_tip)), isolates_errors=True))
    is_overlooked = (
        isinstance(default, Policy) and default.rules.tests and default.tests_origin is TestsOrigin.CONFIGURED
    )
    return replace(policy, tests_origin=TestsOrigin.MISSING) if is_overlooked else policy


async def _list_fallbacks(
    newest: Origin, tips: Commits, good: Commits | None, broken_paths: Collection[str]
) -> AsyncIterator[tuple[Origin, Commits]]:
    """Yield older rules, those that go back least first, so that an owner who was removed elsewhere stays removed."""
    repo, branch = newest.repo, newest.branch
    if not good or not await _still_held(repo, good):
        return
    older = await _origin(repo, branch, good)
    own, community = (
        newest.own.restore(broken_paths, older.own),
        newest.community.restore(broken_paths, older.community),
    )
    own_commit = tips.own if dict(own.blobs) == dict(newest.own.blobs) else good.own
    community_commit = tips.community if dict(community.blobs) == dict(newest.community.blobs) else good.community
    yield replace(newest, own=own, community=community), Commits(own_commit, community_commit, tips.infrastructure)
    choices = (tips.community, good.community), (tips.infrastructure, good.infrastructure), (tips.own, good.own)
    for community_commit, infrastructure_commit, own_commit in itertools.product(*choices):
        commits = Commits(own_commit, community_commit, infrastructure_commit)
        yield await _origin(repo, branch, commits), commits


async def in_force(repo: Repo, branch: str, base: str, outside: tuple[str, str]) -> InForce:
    stop = await repo.queue(branch).stop.get()
    tips = Commits((stop and stop.last_good) or base, *outside)
    last_good = Cell(repo.bot.redis, Commits, "repo", repo.id, "last-good-rules", branch)
    origin, good = await _origin(repo, branch, tips), await last_good.get()
    errors: tuple[Finding, ...] = ()
    # Where no good version of a directory's OWNERS file is known, that directory alone is blocked.
    for newest in (origin, replace(origin, isolates_errors=True)):
        if isinstance(built := await _build(newest), Policy):
            if good != tips:
                await last_good.set(tips)
            return InForce(await _check_tests_origin(repo, built, base, tips), (), newest, tips)
        errors = built
        async for fallback, commits in _list_fallbacks(newest, tips, good, {error.path for error in errors}):
            if isinstance(older := await _build(replace(fallback, isolates_errors=newest.isolates_errors)), Policy):
                if good != commits:
                    await last_good.set(commits)
                return InForce(await _check_tests_origin(repo, older, base, commits), errors, newest, commits)
    return InForce(None, errors, origin, tips)


@alru_cache(maxsize=32)
async def _review(
    before: Origin, tree: str, edited: frozenset[str], is_community: bool, test_paths: tuple[str, ...]
) -> EditReview:
    git = before.repo.mirror.git
    after = replace(before, own=await find_files(git, tree, is_policy_file))
    if is_community:
        after = replace(after, community=await find_files(git, tree, is_community_file))
    try:
        proposed = await after.sources()
    except BrokenFile as error:
        return EditReview(error.findings, ())
    try:
        present = await before.sources()
    except BrokenFile:
        present = proposed
    return await review_under_cap(present, proposed, edited, await all_paths(git, tree), test_paths)


async def get_scope(repo: Repo, branch: str, commit: str, settings: TestSettings) -> Scope:
    return Scope(repo.id, branch, repo.mirror.git, (await repo.mirror.remote()).url, commit, settings)


async def _find_changed_files(repo: Repo, base: str, tree: str, is_selected: Callable[[str], bool]) -> frozenset[str]:
    """Return the selected paths whose content differs, also where only the target of a symbolic link was edited."""
    before, after = [set((await find_files(repo.mirror.git, side, is_selected)).blobs) for side in (base, tree)]
    return frozenset(path for path, _ in before ^ after)


async def review_rules_edit(rules: InForce, content: Content) -> EditReview | None:
    repo = rules.newest.repo
    is_community = (repo.settings.community or "").lower() == repo.name.lower()
    edited = frozenset(p for p in content.landing_paths if is_policy_file(p) or (is_community and is_community_file(p)))
    if content.tree and rules.newest.own.has_links:
        edited |= await _find_changed_files(repo, content.base, content.tree, is_policy_file)
    if content.tree and is_community and rules.newest.community.has_links:
        edited |= await _find_changed_files(repo, content.base, content.tree, is_community_file)
    if not edited or not content.tree:
        return None
    test_paths, has_private_tests = [], False
    if DUKOU_FILE in edited and (settings := rules.policy and rules.policy.configured_tests):
        scope = await get_scope(repo, rules.newest.branch, rules.commits.own, settings)
        test_paths = await repo.bot.tests.atlas.tests_in(scope, content.tree)
        has_private_tests = await contains_private_test(repo, scope, content.tree, test_paths)
    review = await _review(rules.newest, content.tree, edited, is_community, tuple(test_paths))
    return hide_removed_tests(review) if has_private_tests else review
