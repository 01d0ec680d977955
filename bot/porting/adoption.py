"""After a restore: finding on the forge the PR of a port that the store has forgotten."""

from dataclasses import replace

from bot.porting.opening import format_title_prefix, record_origin
from bot.reconcile.visit import Visit
from bot.store.gap import get_restore_gap
from bot.store.merges import Merges
from bot.store.wakeups import Need
from handlers.commands.orders import Said
from handlers.facts import State
from handlers.ports import Port, PortState


async def adopt_forgotten_port(visit: Visit, port: Port, said: Said) -> Port:
    """Return `port` with the PR that was opened for `said` between a backup and its restore, if there is one."""
    repo, gap = visit.repo, await get_restore_gap(visit.repo.bot.redis).get()
    if not gap or said.moment.at > gap.restored_at:
        return port
    if (merge := await Merges(repo.bot.redis, repo.id).get(visit.number)) and merge.merged_at > gap.restored_at:
        return port
    since, opener = max(said.moment.at, int(gap.backup_at)), (await repo.site.opener.login()).lower()
    expected = (opener, port.target, True)
    found = [
        pull
        async for pull in repo.forge.updated_pulls(repo.name, since)
        if (pull.author.lower(), pull.target, pull.title.startswith(format_title_prefix(visit, port))) == expected
        and pull.created_at >= since
    ]
    if not (pull := max(found, key=lambda pull: pull.number, default=None)):
        return port
    if pull.state is State.OPEN:
        head, base = await repo.mirror.pull_tips(pull.number, visit.forge.head_ref(pull.number), pull.target)
        commits = (await repo.mirror.git.text("rev-list", "--first-parent", f"{base}..{head}")).split()
        # The oldest commit is ours. Someone may have pushed others since.
        for commit in commits[-1:]:
            await record_origin(visit, port, commit, said.login)
        await repo.wake(pull.number, need=Need.EVERYTHING)
    return replace(port, state=PortState(pull.state), number=pull.number)
