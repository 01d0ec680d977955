"""Which labels are ours, and who may ask for the others."""

from handlers.commands.declaration import Role
from handlers.commands.orders import Errand, Request
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, listing, plain

LGTM = "lgtm"
APPROVED = "approved"
KEEPER_APPROVED = "keeper_approved"
HOLD = "do-not-merge/hold"
NEEDS_SQUASH = "stat/needs-squash"
NEEDS_ISSUE = "needs-issue"
METHODS = {"squash": "merge/squash", "rebase": "merge/rebase"}


def is_output(label: str, snapshot: Snapshot) -> bool:
    """Such a label only shows the verdict: setting it by hand changes nothing."""
    rules, cla = snapshot.policy.rules, snapshot.cla
    ours = {LGTM, APPROVED, KEEPER_APPROVED, HOLD, NEEDS_SQUASH, *METHODS.values()}
    if cla:
        ours |= {f"{cla.label_prefix}/yes", f"{cla.label_prefix}/no"}
    if rules.tests:
        ours |= {f"{rules.tests.label_prefix}-{state}" for state in ("running", "passed", "failed")}
    if rules.needs_issue:
        ours.add(NEEDS_ISSUE)
    return label in ours or (rules.counting == "label" and label.startswith(f"{LGTM}-"))


def needs_squash(snapshot: Snapshot) -> bool:
    return snapshot.method != "squash" and len(snapshot.content.commits) > snapshot.policy.rules.commits_threshold


def can_unblock_merge(request: Request, snapshot: Snapshot) -> bool:
    """Return whether `request` adds a required label or removes a blocking one."""
    rules = snapshot.policy.rules
    label_rules = rules.require_labels if request.errand is Errand.ADD_LABEL else rules.block_labels
    return any(rule.label.casefold() == request.label.casefold() for rule in label_rules)


def refuse_label(request: Request, snapshot: Snapshot) -> Text | None:
    """Why this person may not add or remove this label, if so. Some forges ignore the case of a label."""
    said, rules, name = request.said, snapshot.policy.rules, request.label.casefold()
    values = {"login": plain(said.login), "label": code(request.label)}
    if is_output(request.label, snapshot) or is_output(name, snapshot):
        return say("notes.label_is_output", **values)
    if len(request.label) > snapshot.label_limit:
        return say("notes.label_too_long", **values, limit=snapshot.label_limit)
    is_author, adding = Role.AUTHOR in said.roles, request.errand is Errand.ADD_LABEL
    for gating, opens_gate in ((rules.require_labels, adding), (rules.block_labels, not adding)):
        for rule in (rule for rule in gating if rule.label.casefold() == name):
            if rule.operators and (said.login not in rule.operators or said.is_unconfirmed):
                people = listing(map(plain, sorted(rule.operators)))
                return say("notes.label_gates", **values, who=say("gates.operators", people=people))
            # An author may hold their own PR back, but not let it through.
            if not rule.operators and not (not opens_gate if is_author else Role.COMMITTER in said.roles):
                return say("notes.label_gates", **values, who=say("gates.any_operator"))
    return None
