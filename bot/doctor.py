"""Trying everything that the bot depends on, and saying what to fix."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from redis.exceptions import ResponseError

from bot.context import Bot, Repo, Site
from bot.errors import Later
from bot.forges.base import ForgeError
from bot.git.process import GitError
from bot.reconcile.policies import get_scope, in_force, outside_tips
from handlers.policy import TestsOrigin
from handlers.texts import say
from handlers.texts.markup import as_text

MAX_LISTED_FILES = 200
PROBE_ADDRESS = "dukou-doctor@example.com"
DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class Ailment(Exception):
    """The message says what to fix."""


@dataclass(frozen=True, slots=True)
class Result:
    subject: str
    healthy: bool
    detail: str


async def _try(subject: str, examine: Callable[[], Awaitable[str]], cure: str = "") -> Result:
    try:
        return Result(subject, True, await examine())
    except Ailment as ailment:
        return Result(subject, False, str(ailment))
    except (ForgeError, GitError, Later) as error:
        return Result(subject, False, f"{error}. {cure}")


async def _store(bot: Bot) -> str:
    try:
        found = await bot.redis.config_get(*DURABLE)
    except ResponseError:
        return "answers, but hides its settings. It needs appendonly yes, appendfsync always and no eviction"
    if wrong := [f"{name} {value}" for name, value in DURABLE.items() if found.get(name) != value]:
        raise Ailment(f"can lose votes in a crash. Set on the server: {', '.join(wrong)}")
    return "answers, and writes durably"


async def _token(site: Site) -> str:
    return f"belongs to {await site.forge.login()}"


async def _rights(repo: Repo) -> str:
    login = await repo.forge.login()
    rights = await repo.forge.rights(repo.name, login)
    if repo.settings.shadow:
        return "shadowing needs only to read"
    if not (rights.label and rights.merge):
        raise Ailment(f"{login} may not {'merge' if rights.label else 'set labels or merge'}. Make it a maintainer")
    return f"{login} may set labels and merge"


async def _check_test_settings(repo: Repo, branch: str, tip: str) -> None:
    policy = (await in_force(repo, branch, tip, await outside_tips(repo))).policy
    if not policy or not policy.rules.tests:
        return
    if policy.tests_origin is TestsOrigin.MISSING:
        raise Ailment(say("gates.tests_not_configured", target=branch).render().removesuffix("."))
    scope = await get_scope(repo, branch, tip, policy.rules.tests)
    if blocker := await repo.bot.tests.find_rules_blocker(scope, tip):
        raise Ailment(f"on {branch}: {blocker.render().removesuffix('.')}")


async def _check_collection(repo: Repo) -> str:
    tips, default, lines = await repo.mirror.branches(), await repo.mirror.default_tip(), []
    for branch in sorted(
        {*(name for name in tips if tips[name] == default), *await repo.pulls.targets()} & tips.keys()
    ):
        policy = (await in_force(repo, branch, tips[branch], await outside_tips(repo))).policy
        if policy and (settings := policy.rules.tests):
            scope = await get_scope(repo, branch, tips[branch], settings)
            if paths := await repo.bot.tests.list_uncollected(scope, tips[branch]):
                listed = ", ".join(as_text(path, is_markdown=False) for path in paths[:MAX_LISTED_FILES])
                lines.append(f"on {branch}, {len(paths)} file(s) are named like tests and do not run: {listed}")
    if not lines:
        return "pytest's settings leave out no file that is named like a test"
    return f"{'; '.join(lines)}. pytest's settings leave them out. To run them, change those or set `tests.files`"


async def _rules(repo: Repo) -> str:
    tips, default = await repo.mirror.branches(), await repo.mirror.default_tip()
    branch = min(
        (name for name, tip in tips.items() if tip == default), key=lambda name: name not in ("master", "main")
    )
    rules = await in_force(repo, branch, default, await outside_tips(repo))
    if rules.broken or not rules.policy:
        raise Ailment("; ".join(finding.render() for finding in rules.broken[:5]))
    if not (owners := rules.policy.ownership.everyone):
        raise Ailment(f"nobody may vote on {branch}. Set `community`, or add `modules` to .infra/dukou.yaml")
    if rules.policy.rules.tests and not repo.settings.shadow and not repo.bot.config.server.runner_token:
        raise Ailment("the rules ask for tests, and no runner can join. Set `server.runner_token`, or `tests: false`")
    for name in sorted({branch, *await repo.pulls.targets()} & tips.keys()):
        await _check_test_settings(repo, name, tips[name])
    required = ", ".join(rule.label for rule in rules.policy.rules.require_labels) or "none"
    tests = "" if rules.policy.rules.tests else f". dukou runs no tests there. Required labels: {required}"
    return f"git fetches, and {len(owners)} people may vote on {branch}{tests}"


async def _hook(repo: Repo, fix: bool) -> str:
    settings, public_url = repo.forge.settings, repo.bot.config.server.public_url
    if not public_url or not settings.webhook_secret:
        missing = "`webhook_secret`" if public_url else "`server.public_url`"
        if fix:
            raise Ailment(f"cannot be created without {missing}. Set it")
        return f"not checked, since there is no {missing}. The poll finds events within {settings.poll_seconds:g} s"
    url = f"{public_url}/webhook/{repo.site.name}"
    hook = next((hook for hook in await repo.forge.hooks(repo.name) if hook.url == url), None)
    if hook and hook.complete:
        return f"sends to {url}"
    if not fix:
        fault = "does not send PR, comment and push events" if hook else "is missing"
        raise Ailment(f"the one for {url} {fault}. `dukou doctor --fix` sets it up")
    await repo.forge.install_hook(repo.name, url)
    return f"now sends to {url}"


async def _cla(bot: Bot, check_url: str) -> str:
    if (await bot.cla.signed(check_url, [PROBE_ADDRESS], refresh=True))[PROBE_ADDRESS] is None:
        raise Ailment("gives neither a yes nor a no. Check `cla.check_url`, and the link id at its end")
    return "answers"


async def _repositories(site: Site) -> AsyncIterator[Repo | Result]:
    names: dict[str, str] = {}
    for entry in (entry for entry in site.bot.config.repos if entry.forge == site.name):
        owner, _, name = entry.name.partition("/")
        try:
            listed = await site.forge.repositories(owner) if name == "*" else [entry.name]
        except (ForgeError, Later) as error:
            yield Result(entry.name, False, f"{error}. Check the organisation's name, and that the account may see it")
            continue
        names |= {each.lower(): each for each in listed}
    for repo in filter(None, map(site.repo, names.values())):
        yield repo


async def examine(bot: Bot, *, fix: bool) -> AsyncIterator[Result]:
    yield await _try("store", partial(_store, bot))
    check_urls = set()
    for site in bot.sites.values():
        cure = f"Check `token` and `api_url` of forges.{site.name}"
        yield (token := await _try(f"{site.name} token", partial(_token, site), cure))
        if not token.healthy:
            continue
        async for repo in _repositories(site):
            if isinstance(repo, Result):
                yield repo
                continue
            yield await _try(
                f"{repo.name} rights", partial(_rights, repo), "Check the name, and that the bot is a member"
            )
            cure = "Check `web_url`, `community` and the token"
            yield (rules := await _try(f"{repo.name} rules", partial(_rules, repo), cure))
            if rules.healthy:
                yield await _try(f"{repo.name} test files", partial(_check_collection, repo), cure)
            yield await _try(
                f"{repo.name} webhook", partial(_hook, repo, fix), "Only an administrator may manage hooks"
            )
            check_urls |= {repo.settings.cla.check_url} if repo.settings.cla else set()
    for check_url in sorted(check_urls):
        yield await _try("CLA service", partial(_cla, bot, check_url))
