"""A pass over a PR that is closed or merged."""

from bot.merging.aftermath import settle
from bot.porting.ports import report_to_source, serve_ports
from bot.reconcile.comments import post
from bot.reconcile.observe import listen_after_merge
from bot.reconcile.publish import remove_labels
from bot.reconcile.remember import remember_end
from bot.reconcile.visit import Visit
from handlers.facts import State


async def _wind_up(visit: Visit) -> None:
    record, repo = visit.record, visit.repo
    await visit.leave_queue()
    await repo.bot.tests.forget(visit.id)
    await remember_end(visit)
    if not record.shadowed:
        await report_to_source(visit)
    if record.run and record.run.running_label in record.pull.labels and not record.shadowed:
        await remove_labels(visit, [record.run.running_label])
    record.run, record.attempt, record.closed_at = None, None, record.pull.updated_at
    await repo.mirror.release(visit.number)


async def finish(visit: Visit, *, listen: bool) -> None:
    record, repo = visit.record, visit.repo
    if record.pull.state is State.CLOSED:
        return await _wind_up(visit)
    if not record.finished:
        if record.attempt and not await settle(visit):
            return None
        if not record.slipped_in:
            await repo.pulls.note_merged(record.pull.author, True)
        await repo.wake("branches")
        await _wind_up(visit)
        record.finished, record.merged_at_order = True, len(record.ledger.entries)
        await visit.save()
    if record.shadowed:
        record.ports_since = max(record.ports_since, record.pull.updated_at + 1)
        return None
    if listen:
        await listen_after_merge(visit)
    for name, body in (await repo.pulls.messages(visit.number)).items():
        await post(visit, name, body)
    return await serve_ports(visit)
