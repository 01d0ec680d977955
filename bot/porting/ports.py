"""The ports of one PR: planned while it is open, opened once it has merged, and followed from then on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from bot.git.mirror import Denied
from bot.merging.tracing import find_change
from bot.porting.adoption import adopt_forgotten_port
from bot.porting.opening import offer, prepare
from bot.reconcile.comments import post
from bot.reconcile.gather import orders_of, pending
from bot.reconcile.policies import in_force, outside_tips
from bot.reconcile.visit import Visit
from handlers.commands.declaration import Trait
from handlers.commands.orders import Errand, Orders, Said
from handlers.facts import State
from handlers.ports import Port, PortState, PortTable, branch_list, wanted_branches
from handlers.texts import Language, Text, say

TABLE, BRANCHES = "sync", "branches"


def _askers(visit: Visit) -> set[str]:
    entries = [entry for entry in visit.record.ledger.entries if entry.moment.at >= visit.record.ports_since]
    return {entry.login for entry in entries for command in entry.commands if Trait.AFTER_MERGE in command.traits}


def _planned(visit: Visit, target: str, said: Said, branches: Mapping[str, str]) -> Port:
    is_revert = said.call.name == "revert"
    if target not in branches:
        state = PortState.NO_BRANCH
    else:
        state = PortState.OWN_BRANCH if target == visit.record.pull.target and not is_revert else PortState.PLANNED
    return Port(target, is_revert, said.id, state)


async def _write(visit: Visit, ports: list[Port], language: Language, notes: list[Text]) -> None:
    repo = visit.repo
    links = {port.number: repo.pull_url(port.number) for port in ports}
    url, head_ref = (await repo.mirror.remote()).url, visit.forge.head_ref(visit.number)
    if ports or notes:
        table = PortTable(visit.number, ports, links, url, head_ref, visit.record.change, notes)
        visit.record.outbox[TABLE] = table.render(language)


async def _list_branches(visit: Visit, orders: Orders, language: Language) -> None:
    if requests := pending(visit, orders, Errand.LIST_BRANCHES):
        branches = list(await visit.repo.mirror.branches())
        visit.record.outbox[BRANCHES] = branch_list(branches, visit.record.pull.target, language)
        visit.record.done.update(request.id for request in requests)


async def plan_ports(visit: Visit, orders: Orders, language: Language) -> None:
    """While the PR is open."""
    await _list_branches(visit, orders, language)
    if orders.syncs:
        branches = await visit.repo.mirror.branches()
        requested = wanted_branches(orders.syncs, None, branches)
        await _write(
            visit,
            [_planned(visit, name, said, branches) for name, said in requested.items()],
            language,
            [] if requested else [say("ports.none")],
        )


async def _advance(
    visit: Visit, name: str, port: Port, said: Said, branches: Mapping[str, str], language: Language
) -> None:
    ports = visit.record.ports
    if port.state is PortState.OPENING and not await visit.repo.mirror.has(port.commit):
        port = replace(port, state=PortState.PLANNED)
    if port.state is PortState.PLANNED:
        port = await adopt_forgotten_port(visit, port, said)
    if port.state is PortState.PLANNED:
        occupant = branches.get(port.branch(visit.number))
        if occupant and not await visit.repo.pulls.origin(occupant).get():
            port = replace(port, state=PortState.TAKEN, details=(port.branch(visit.number),))
        elif change := await find_change(visit):
            port = await prepare(visit, port, change, branches[port.target], said.login)
        else:
            port = replace(port, state=PortState.UNTRACEABLE)
    ports[name] = port
    await visit.save()
    if port.state is PortState.OPENING:
        ports[name] = await offer(visit, port, language)
        await visit.save()


async def serve_ports(visit: Visit) -> None:
    """After the merge."""
    repo, record = visit.repo, visit.record
    if record.slipped_in or not (askers := _askers(visit)):
        return
    branches, target = await repo.mirror.branches(), record.pull.target
    tip = branches.get(target) or await repo.mirror.default_tip()
    if not (policy := (await in_force(repo, target, tip, await outside_tips(repo))).policy):
        return
    orders, language = orders_of(visit, policy), policy.rules.language
    await _list_branches(visit, orders, language)
    for name, port in record.ports.items():
        if port.number and (opened := await repo.pulls.load(port.number)):
            record.ports[name] = replace(port, state=PortState(opened.pull.state))

    syncs = [said for said in orders.syncs if said.moment.at >= record.ports_since]
    wanted = {name: (name, said) for name, said in wanted_branches(syncs, record.merged_at_order, branches).items()}
    reverts = [request.said for request in pending(visit, orders, Errand.REVERT)]
    # No branch has a space in its name.
    wanted |= {f"revert {target}": (target, said) for said in reverts[-1:]}
    for name, (branch, said) in wanted.items():
        known = record.ports.get(name)
        if known is None or (known.request != said.id and known.state.can_be_asked_again):
            known = _planned(visit, branch, said, branches)
        await _advance(visit, name, replace(known, request=said.id), said, branches, language)

    notes = [note for login, note in orders.notes.items() if login in askers]
    await _write(visit, list(record.ports.values()), language, notes[-5:])
    for name in record.outbox.keys() & {TABLE, BRANCHES}:
        await post(visit, name, record.outbox[name])
        del record.outbox[name]


async def _is_branch_unused(visit: Visit, branch: str) -> bool:
    """Whether the port's `branch` has no unmerged commit of anyone else's, and no open PR from it or into it."""
    record, repo = visit.record, visit.repo
    tip = (await repo.mirror.branches()).get(branch)
    if tip != (visit.head if record.pull.state is State.MERGED else record.trail.heads[0]):
        return False
    is_other_source = bool(await repo.mirror.find_pulls_at(tip) - {visit.number})
    return not is_other_source and not await repo.forge.has_open_pull(repo.name, branch)


async def report_to_source(visit: Visit) -> None:
    """If this PR is a port: its source's table shows its state, and its branch is deleted unless it is in use."""
    record, repo = visit.record, visit.repo
    if record.stands_for and (origin := await repo.pulls.origin(record.trail.heads[0]).get()):
        await repo.wake(origin.number)
        if await _is_branch_unused(visit, origin.branch):
            with suppress(Denied):
                await repo.mirror.delete_branch(origin.branch)
