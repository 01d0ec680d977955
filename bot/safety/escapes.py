"""What follows once a failure has been traced to its commit."""

import time
from collections.abc import Mapping

import structlog

from bot import metrics
from bot.context import Repo
from bot.privacy import find_paths_to_withhold
from bot.reconcile.policies import in_force, outside_tips
from bot.testing.contents import Scope
from handlers.redaction import redact_name
from handlers.texts.report import render_escape
from runners.evidence import Escape
from runners.protocol import WHOLE_FILE
from runners.selection import is_ignored, is_test

log = structlog.get_logger()

MOST_PATHS = 1000


async def _likely_causes(repo: Repo, scope: Scope, before: str, commit: str) -> tuple[str, ...]:
    changed, settings = await repo.bot.tests.background.changed(scope, before, commit), scope.settings
    sources = [path for path in changed if not is_ignored(path, settings) and not is_test(path, settings)]
    return tuple(sorted(sources or changed)[:MOST_PATHS])


async def report_escape(
    repo: Repo, scope: Scope, before: str, commit: str, broken: Mapping[str, frozenset[str]], run: str
) -> None:
    tests, landings = repo.bot.tests, await repo.queue(scope.branch).landings()
    number = next((landed.number for landed in landings if landed.commit == commit), None)
    paths = await _likely_causes(repo, scope, before, commit)
    escape = Escape(
        branch=scope.branch, commit=commit, number=number, tests=tuple(sorted(broken)), paths=paths, at=time.time()
    )
    log.warning("a commit broke tests", branch=scope.branch, commit=commit, pull=number, files=escape.tests[:20])
    if await tests.atlas.note_escape(repo.id, escape):
        metrics.ESCAPES.labels(repo.site.name, "queue" if number else "other").inc()
    if number:
        policy = (await in_force(repo, scope.branch, scope.trusted or commit, await outside_tips(repo))).policy
        report, language = await tests.report(run), policy.rules.language if policy else "en"
        if private_paths := await find_paths_to_withhold(repo, run):
            broken = {redact_name(path, private_paths): frozenset({WHOLE_FILE}) for path in broken}
            escape = escape.model_copy(update={"tests": tuple(sorted(broken))})
        await repo.tell(number, "escape", render_escape(escape, before, broken, report, language))
