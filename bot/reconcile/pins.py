"""Comparing the submodule pins that a PR moves with the submodules' repositories."""

from async_lru import alru_cache

from bot.git.content import CACHE_SECONDS, changed_blobs
from bot.git.process import Git, GitError
from bot.reconcile.recheck import patience
from bot.reconcile.visit import Visit
from bot.testing.submodules import declared
from bot.testing.trees import SUBMODULE
from handlers.snapshot import Content, PinChange


@alru_cache(maxsize=256, ttl=CACHE_SECONDS)
async def _list_moved_pins(git: Git, base: str, tree: str) -> list[tuple[str, str, str]]:
    """Return the path, the old commit and the new commit of each. A new submodule has no old commit."""
    if not (pins := [blob for blob in await changed_blobs(git, base, tree) if blob.mode == SUBMODULE]):
        return []
    old_shas = {blob.path: blob.sha for blob in await changed_blobs(git, tree, base) if blob.mode == SUBMODULE}
    return sorted((pin.path, old_shas.get(pin.path, ""), pin.sha) for pin in pins)


async def _check_pin(visit: Visit, url: str, path: str, old_sha: str, new_sha: str) -> PinChange:
    for known in visit.record.published_pins:
        if (known.path, known.old_sha, known.new_sha) == (path, old_sha, new_sha):
            return known
    try:
        move = (await visit.repo.bot.submodules.move(url, old_sha or None, new_sha)).value
    except GitError:
        move = "unreachable"
    return PinChange(path, old_sha, new_sha, move)


async def read_pin_changes(visit: Visit, content: Content) -> tuple[PinChange, ...]:
    """Return a change for each moved pin whose URL is on the target branch."""
    mirror, changes = visit.repo.mirror, list[PinChange]()
    # A merge commit lists no path that it takes from one of its parents.
    may_move_pins = any(each.is_merge or any(blob.mode == SUBMODULE for blob in each.blobs) for each in content.commits)
    if content.tree and may_move_pins and (pins := await _list_moved_pins(mirror.git, content.base, content.tree)):
        stop = await visit.queue.stop.get()
        trusted_commit = stop.last_good if stop and stop.last_good else content.base
        declarations = await declared(mirror.git, trusted_commit, (await mirror.remote()).url)
        for path, old_sha, new_sha in pins:
            if path in declarations and (url := declarations[path].url):
                changes.append(await _check_pin(visit, url, path, old_sha, new_sha))
    visit.record.published_pins = tuple(change for change in changes if change.is_published)
    if visit.lease and len(visit.record.published_pins) < len(changes):
        # No event tells us of a push to the submodule's repository.
        await visit.repo.wake(visit.number, delay=patience(visit.record))
    return tuple(changes)
