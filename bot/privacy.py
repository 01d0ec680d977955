"""A run's output is as private as the most private of its inputs. Whatever shows output to the public asks here."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from time import monotonic

from bot.context import Repo
from bot.git.anonymous import probe_anonymous_access
from bot.git.process import GitError
from bot.recent import Recent
from bot.store.cell import Cell
from bot.store.merges import Merge
from bot.testing.board import KEEP_SECONDS
from bot.testing.contents import Scope
from bot.testing.sources import RemoteInput
from bot.web.visibility import public_names
from handlers.redaction import redact_name, redact_report
from handlers.texts import Text, say
from handlers.texts.markup import code, listing
from runners.report import RunReport

RECHECK_SECONDS = 60
CACHE_SIZE = 4096
WHOLE_REPOSITORY = "."

# Each value has its expiry time on the monotonic clock.
_access_by_url = Recent[tuple[bool | None, float]](CACHE_SIZE)
_inputs_by_run = Recent[tuple[Sequence[RemoteInput], float]](CACHE_SIZE)


async def _get_anonymous_access(url: str) -> bool | None:
    """Return the last clear answer of the server at `url`, so that an outage changes no comment."""
    access, expires_at = _access_by_url.get(url) or (None, 0.0)
    if monotonic() >= expires_at:
        answer = await probe_anonymous_access(url)
        access, _ = _access_by_url.put(url, (access if answer is None else answer, monotonic() + RECHECK_SECONDS))
    return access


async def _select_private(inputs: Sequence[RemoteInput]) -> tuple[str, ...]:
    by_url = {each.url: each for each in inputs if each.uses_credentials}
    accesses = dict(zip(by_url, await asyncio.gather(*map(_get_anonymous_access, by_url)), strict=True))
    return tuple(sorted({each.path for each in inputs if not (each.is_listed and accesses.get(each.url, True))}))


def get_private_runs_flag(repo: Repo) -> Cell[bool]:
    """It is set while test names from a run with private inputs can be in the repository's statistics."""
    return Cell(repo.bot.redis, bool, "repo", repo.id, "has-private-runs", seconds=KEEP_SECONDS)


async def find_private_paths(repo: Repo, run_id: str) -> tuple[str, ...]:
    """Return the paths of the run's inputs, other than the repository itself, that are not known to be public."""
    inputs, expires_at = _inputs_by_run.get((repo.mirror, run_id)) or ((), 0.0)
    if monotonic() >= expires_at:
        if not (run := await repo.bot.tests.views.run(run_id)):
            return (WHOLE_REPOSITORY,)
        try:
            inputs = await repo.bot.tests.sources.list_run_inputs(run.opened)
        except GitError:
            return (WHOLE_REPOSITORY,)
        is_complete = all(each.is_listed for each in inputs)
        _inputs_by_run.put((repo.mirror, run_id), (inputs, inf if is_complete else monotonic() + RECHECK_SECONDS))
    if paths := await _select_private(inputs):
        await get_private_runs_flag(repo).set(True)
    return paths


async def _has_private_comments(repo: Repo) -> bool:
    """Both the forge's API and git must deny that the repository is public."""
    if repo.name.lower() in await public_names(repo.site):
        return False
    return await _get_anonymous_access((await repo.mirror.remote()).url) is False


async def find_paths_to_withhold(repo: Repo, run_id: str) -> tuple[str, ...]:
    """Return the run's private paths if the public may be able to read the repository's comments."""
    paths = await find_private_paths(repo, run_id)
    return () if not paths or await _has_private_comments(repo) else paths


async def contains_private_test(repo: Repo, scope: Scope, tree: str, test_paths: Sequence[str]) -> bool:
    """Whether one of `test_paths` in `tree` is in a submodule whose file names a comment may not show."""
    paths = await _select_private(await repo.bot.tests.sources.list_inputs(scope, [tree]))
    return any(redact_name(path, paths) != path for path in test_paths) and not await _has_private_comments(repo)


async def redact_for_comment(repo: Repo, report: RunReport) -> tuple[RunReport, tuple[Text, ...]]:
    """Return `report` as a comment may show it, with a note if anything was withheld."""
    if not (paths := await find_paths_to_withhold(repo, report.run_id)):
        return report, ()
    return redact_report(report, paths), (say("privacy.withheld", paths=listing(map(code, paths), 5)),)


def redact_merge(merge: Merge) -> Merge:
    """Return the record as the public may see it. Findings keep their causes, and are numbered instead of named."""
    if not merge.private_paths:
        return merge
    tests = (
        replace(
            test,
            path=redact_name(test.path, merge.private_paths),
            findings={f"#{number}": cause for number, cause in enumerate(test.findings.values(), 1)},
        )
        for test in merge.tests
    )
    return replace(merge, tests=tuple(tests))
