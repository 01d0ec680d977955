"""Reading everything that a verdict rests on."""

import asyncio

from bot.git.mirror import Denied, MissingRef
from bot.reconcile.gather import gather
from bot.reconcile.observe import observe, observe_before_merge, read_description
from bot.reconcile.policies import in_force, outside_tips
from bot.reconcile.visit import Visit
from bot.store.wakeups import Need
from handlers.facts import State
from handlers.files.findings import Finding
from handlers.gates.outside_labels import gating_labels
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code


class NoVerdict(Exception):
    """Something is missing that only a person can restore."""

    def __init__(self, reason: Text, findings: tuple[Finding, ...] = ()) -> None:
        self.reason, self.findings = reason, findings


async def _observe(visit: Visit, need: Need, *, has_pull: bool, before_merge: bool) -> None:
    try:
        await (observe_before_merge(visit) if before_merge else observe(visit, need, has_pull=has_pull))
    except MissingRef as missing:
        record = visit.record
        if Need.PULL not in need and not record.is_behind:
            return await _observe(visit, need | Need.EVERYTHING, has_pull=False, before_merge=before_merge)
        record.is_behind = True
        if missing.ref != visit.forge.head_ref(visit.number):
            raise NoVerdict(say("gates.target_gone", target=code(record.pull.target))) from None
        if record.pull.source_gone:
            raise NoVerdict(say("gates.source_gone")) from None
        raise


async def _read_final_description(visit: Visit) -> None:
    """A PR that is merged by hand can have a `/sync` in a description that no pass has read."""
    record = visit.record
    if record.pull.state is not State.MERGED or record.finished:
        return
    # A backport that was never seen open has no `stands_for` yet.
    if record.stands_for or record.pull.author.lower() != (await visit.repo.site.opener.login()).lower():
        await read_description(visit)


async def read(visit: Visit, need: Need, *, has_pull: bool = False, before_merge: bool = False) -> Snapshot | None:
    """None once the PR is closed or merged."""
    record = visit.record
    if record.pull.state is State.MERGED:
        await _read_final_description(visit)
        return None
    if before_merge:
        # The branch that had a submodule's new commit may have been deleted since.
        record.published_pins = ()
    outside = asyncio.create_task(outside_tips(visit.repo))
    try:
        await _observe(visit, need, has_pull=has_pull, before_merge=before_merge)
    finally:
        await asyncio.wait([outside])
        trouble = outside.exception()
    await visit.save()
    if record.pull.state is not State.OPEN:
        await _read_final_description(visit)
        return None
    if isinstance(trouble, Denied | MissingRef):
        raise NoVerdict(say("gates.owners_unreadable"))
    rules = await in_force(visit.repo, record.pull.target, visit.base, outside.result())
    if rules.policy is None:
        raise NoVerdict(say("status.no_rules"), rules.broken)
    forge_changed = Need.PULL in need or (Need.COMMENTS in need and not record.issue_linked)
    snapshot = await gather(visit, rules, rules.policy, forge_changed=forge_changed)
    traced, record.gating_labels = record.gating_labels, gating_labels(snapshot)
    untraced = (record.gating_labels - traced) & record.pull.labels
    return await read(visit, Need.EVERYTHING, has_pull=Need.PULL in need) if untraced else snapshot
