"""What stands in the way of a merge, and the merge itself."""

from typing import TYPE_CHECKING

from bot.playground.changes import Person
from bot.playground.events import Refused

if TYPE_CHECKING:
    from bot.playground.pull import Pull

NOT_OPEN = "The pull request is already merged or closed."


async def obstacles(pull: Pull) -> dict[str, str]:
    """The reasons that the forge shows in advance, each under the name of its check."""
    forge, quirks = pull.forge, pull.forge.quirks
    checks = {
        "conflict": (await pull.conflicts(), "The pull request conflicts with its target branch."),
        "mr_state": (pull.state != "open", NOT_OPEN),
        "branch_missing": (pull.source_missing, "The source branch does not exist."),
        "work_in_progress": (pull.draft, "The pull request is still a draft."),
        "resolve_discussion": (
            quirks.discussions_must_be_resolved and pull.has_open_threads,
            "All discussions must be resolved.",
        ),
        "merge_by_self": (
            not quirks.may_merge_own_pulls and pull.author == forge.bot_login,
            "You cannot merge your own pull request.",
        ),
    }
    return {name: reason for name, (failed, reason) in checks.items() if failed}


async def refusal(pull: Pull, method: str) -> str | None:
    if found := await obstacles(pull):
        return next(iter(found.values()))
    if method not in pull.forge.quirks.allowed_merge_methods:
        return pull.forge.dialect.method_is_off.format(method=method)
    return pull.refuse_merge


async def land(pull: Pull, by: str, method: str, title: str | None = None, description: str | None = None) -> str:
    """Merge the true head onto the true tip. The caller is inside `Repo.changing`."""
    if pull.state != "open":
        raise Refused(405, NOT_OPEN)
    storage, now, base = pull.repo.storage, pull.forge.now(), pull.base
    merger = Person.of(by, now)
    if description is None:
        description = pull.forge.dialect.default_merge_description(pull, by)
    message = f"{title or pull.title}\n\n{description}"
    if method == "rebase":
        sha = await storage.rebase(pull.head, base, merger)
    else:
        tree = await storage.clean_merge(base, pull.head)
        parents, author = ([base], Person.of(pull.author, now)) if method == "squash" else ([base, pull.head], merger)
        sha = await storage.commit_tree(tree, parents, message, author, merger)
    await pull.repo.move_branch(pull.target, sha, by)
    pull.state, pull.closed_at, pull.merged_by, pull.merge_commit, pull.base_at_merge = "merged", now, by, sha, base
    pull.merges += 1
    pull.record("merged", by, after=sha)
    return sha
