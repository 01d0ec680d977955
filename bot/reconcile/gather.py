"""Building the snapshot from the record, git and the CLA service."""

import re
from dataclasses import replace
from urllib.parse import quote

from bot.cla import ClaStatus
from bot.git.content import read_content
from bot.git.drift import read_drift
from bot.porting.bot_changes import find_bot_changes
from bot.reconcile.accounts import check_accounts
from bot.reconcile.observe import read_description
from bot.reconcile.pins import read_pin_changes
from bot.reconcile.policies import InForce, review_rules_edit
from bot.reconcile.pushers import infer_pushes
from bot.reconcile.reverts import find_reverts_after_votes
from bot.reconcile.visit import Visit
from handlers.commands.obey import obey, with_roles
from handlers.commands.orders import Errand, Orders, Request
from handlers.facts import Event
from handlers.gates.tests import is_trusted
from handlers.policy import Policy
from handlers.snapshot import ClaFacts, Content, Drift, Snapshot


def pending(visit: Visit, orders: Orders, *errands: Errand) -> list[Request]:
    return [request for request in orders.requests if request.errand in errands and request.id not in visit.record.done]


def orders_of(visit: Visit, policy: Policy) -> Orders:
    record = visit.record
    record.ledger = with_roles(record.ledger, visit.author, policy)
    return obey(record.ledger, visit.author, policy)


async def _cla(visit: Visit, content: Content, orders: Orders) -> ClaFacts | None:
    if not (settings := visit.repo.settings.cla):
        return None
    by_committer = settings.check_by == "committer"
    addresses = {
        commit.sha: commit.committer_email if by_committer else commit.author_email for commit in content.commits
    }
    emails = {sha: email for sha, email in addresses.items() if email.lower() not in settings.exempt_emails}
    exempt_shas = await find_bot_changes(visit.repo, content.commits)
    if visit.record.stands_for and await visit.repo.pulls.origin(visit.record.trail.heads[0]).get():
        # A port that an earlier release opened has an origin and no fingerprint.
        exempt_shas.add(visit.record.trail.heads[0])
    emails = {sha: email for sha, email in emails.items() if sha not in exempt_shas}
    asked = set(filter(None, emails.values()))
    requests = pending(visit, orders, Errand.CHECK_CLA)
    statuses = await visit.repo.bot.cla.get_statuses(settings.check_url, asked, refresh=bool(requests))
    signed = {email: status.is_signed for email, status in statuses.items()}
    invalid_emails = frozenset(email for email, status in statuses.items() if status is ClaStatus.INVALID_EMAIL)
    # Only a push replaces an invalid address, so the service is not polled for one.
    visit.record.unsigned = {email: signed[email] for email in asked - invalid_emails if not signed[email]}
    if None not in signed.values():
        visit.record.done.update(request.id for request in requests)
    return ClaFacts(settings.sign_url, settings.label_prefix, emails, signed, by_committer, invalid_emails)


async def _drifts(visit: Visit, snapshot: Snapshot) -> dict[str, Drift]:
    """For each person's last few heads: older votes of theirs would rarely hold where these do not."""
    by_person: dict[tuple[str, str], list[str | None]] = {}
    for said in (*snapshot.orders.votes, *(() if is_trusted(snapshot) else snapshot.orders.go_aheads)):
        by_person.setdefault((said.login, said.call.name), []).append(snapshot.head_of(said))
    heads = {head for named in by_person.values() for head in list(dict.fromkeys(reversed(named)))[:5] if head}
    mirror, with_history = visit.repo.mirror, snapshot.method != "squash"
    return {
        head: await read_drift(mirror.git, snapshot.content, head, with_history=with_history)
        for head in heads - {visit.head}
        if snapshot.content.fork_point and await mirror.recover(visit.number, head)
    }


async def _paths_of_push(visit: Visit, content: Content, push: Event) -> frozenset[str] | None:
    """None while the commits that it names are not known to us."""
    trail, mirror = visit.record.trail, visit.repo.mirror
    if push.commits:
        index = next((index for index, head in enumerate(trail.heads) if push.names(head)), None)
    else:
        index = trail.logged.index(push) + 1 if push in trail.logged and len(trail.logged) == trail.moves else None
    head = trail.heads[index] if index is not None and await mirror.has(trail.heads[index]) else visit.head
    pushed = await read_content(mirror.git, mirror.generation, content.base, head)
    if pushed.too_large:
        return None
    named = [commit for commit in pushed.commits if push.names(commit.sha)]
    listed = frozenset(blob.path for commit in named for blob in commit.blobs)
    if not index or head != trail.heads[index] or not await mirror.has(trail.heads[index - 1]):
        return listed if named else None
    moved = (await read_drift(mirror.git, pushed, trail.heads[index - 1], with_history=False)).paths
    # A webhook names the new head alone; the log names each commit, which tells this push from others seen with it.
    return moved & listed if named and push in trail.logged else moved


async def _pushed(visit: Visit, snapshot: Snapshot) -> dict[str, frozenset[str]]:
    record, pushed = visit.record, dict[str, frozenset[str]]()
    for push in (*record.trail.logged, *record.trail.hooked, *await infer_pushes(visit, snapshot)):
        login = (push.by or push.sender).lower()
        if login == snapshot.author or login not in snapshot.policy.ownership.everyone:
            continue
        name = " ".join([login, str(push.at), *push.commits[:20]])
        if (
            name not in record.pushed_paths
            and (paths := await _paths_of_push(visit, snapshot.content, push)) is not None
        ):
            record.pushed_paths[name] = paths
        changed = record.pushed_paths.get(name, snapshot.content.touched(snapshot.method))
        pushed[login] = changed.union(pushed.get(login, ()))
    return pushed


async def _author_has_merged(visit: Visit, snapshot: Snapshot) -> bool:
    if not snapshot.orders.go_aheads or not snapshot.author or snapshot.is_author_unconfirmed or is_trusted(snapshot):
        return False
    pulls = visit.repo.pulls
    if (known := await pulls.has_merged(snapshot.author)) is None:
        known = await visit.forge.has_merged_pull(visit.repo.name, visit.author)
        await pulls.note_merged(snapshot.author, known, seconds=None if known else 3600)
    return known


async def _stands_for(visit: Visit) -> str:
    """Who counts as the author of a port. Its title tells, where the store has lost its origin."""
    repo, pull = visit.repo, visit.record.pull
    source = re.match(r"\[sync\] PR-(\d{1,9}):", pull.title)
    origin = await repo.pulls.origin(visit.record.trail.heads[0]).get()
    if not (origin or source) or pull.author.lower() != (await repo.site.opener.login()).lower():
        return ""
    if source and not origin:
        return (await repo.forge.pull(repo.name, int(source[1]))).author
    return origin.stands_for if origin else ""


async def gather(visit: Visit, rules: InForce, policy: Policy, *, forge_changed: bool) -> Snapshot:
    repo, record = visit.repo, visit.record
    content = await read_content(repo.mirror.git, repo.mirror.generation, visit.base, visit.head)
    record.stands_for = record.stands_for or await _stands_for(visit)
    await read_description(visit)
    await check_accounts(visit)
    orders = orders_of(visit, policy)
    if policy.rules.needs_issue and not orders.issue_waived and (forge_changed or record.issue_linked is None):
        record.issue_linked = await visit.forge.has_linked_issue(repo.name, record.pull)
    web_url, public_url = visit.forge.settings.web_url, repo.bot.config.server.public_url or ""
    snapshot = Snapshot(
        web_url=web_url,
        pull=record.pull,
        content=content,
        trail=record.trail,
        policy=policy,
        orders=orders,
        label_limit=visit.forge.label_limit,
        sig_info_url=f"{web_url}/{repo.settings.community}/blob/HEAD/{quote(policy.sig_info)}"
        if policy.sig_info
        else "",
        public_url=public_url,
        page_url=public_url and f"{public_url}/r/{repo.id}/pulls/{visit.number}",
        broken_rules=rules.broken,
        rules_edit=await review_rules_edit(rules, content),
        label_marks=record.label_marks,
        cla=await _cla(visit, content, orders),
        stands_for=record.stands_for,
        issue_linked=bool(record.issue_linked),
        pin_changes=await read_pin_changes(visit, content),
        forge_name=repo.site.name,
        unconfirmed_accounts=record.ledger.unconfirmed_accounts,
    )
    snapshot = replace(snapshot, author_has_merged=await _author_has_merged(visit, snapshot))
    snapshot = replace(snapshot, drifts=await _drifts(visit, snapshot), pushed=await _pushed(visit, snapshot))
    return replace(snapshot, reverts=await find_reverts_after_votes(visit, snapshot))
