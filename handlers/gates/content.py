"""Gates on the PR itself: whether there is something to merge, and nothing in the way."""

from collections.abc import Iterator

from handlers.gates.check import Check
from handlers.snapshot import MOST_COMMITS, MOST_PATHS, Snapshot
from handlers.texts import say
from handlers.texts.markup import code, listing, plain


def mergeable(snapshot: Snapshot) -> Iterator[Check]:
    pull, content = snapshot.pull, snapshot.content
    target = code(pull.target)
    if not pull.author:
        yield Check("author", False, say("gates.author_gone"))
    if pull.source_gone:
        yield Check("source", False, say("gates.source_gone"))
    if pull.draft:
        yield Check("draft", False, say("gates.draft"))
    if content.too_large:
        yield Check("content", False, say("gates.too_large", commits=MOST_COMMITS, paths=MOST_PATHS))
    elif content.fork_point is None:
        yield Check("content", False, say("gates.unrelated", target=target))
    elif content.tree is None:
        yield Check("content", False, say("gates.conflict", target=target, paths=listing(map(code, content.conflicts))))
    elif not content.landing_paths:
        yield Check("content", False, say("gates.empty", target=target))
    elif snapshot.method == "rebase" and any(commit.is_merge for commit in content.commits):
        yield Check("content", False, say("gates.rebase_with_merges", target=target))
    else:
        yield Check("content", True, say("gates.merges_cleanly", target=target, method=snapshot.method))


def rules_stay_readable(snapshot: Snapshot) -> Iterator[Check]:
    if snapshot.rules_edit and any(finding.is_error for finding in snapshot.rules_edit.findings):
        yield Check("rules", False, say("gates.breaks_rules"))


def holds(snapshot: Snapshot) -> Iterator[Check]:
    for login, said in snapshot.orders.holds.items():
        why = f" ({plain(said.call.argument, 200)})" if said.call.argument else ""
        yield Check("hold", False, say("gates.held", login=plain(login), why=why))


def check_objections(snapshot: Snapshot) -> Iterator[Check]:
    for login, objection in snapshot.orders.objections.items():
        key = "gates.possible_hold" if objection.command_name == "hold" else "gates.possible_withdrawal"
        command = code(f"/{objection.command_name}")
        yield Check("hold", False, say(key, login=plain(login), typed=code(objection.text), command=command))


def check_submodule_pins(snapshot: Snapshot) -> Iterator[Check]:
    for change in snapshot.pin_changes:
        if not change.is_published:
            is_unknown = change.move == "unreachable"
            key = "gates.pin_unknown" if is_unknown else "gates.pin_unpublished"
            yield Check("content", False, say(key, path=code(change.path), sha=change.new_sha[:10]), unknown=is_unknown)


def lacks_issue(snapshot: Snapshot) -> bool:
    return snapshot.policy.rules.needs_issue and not (snapshot.issue_linked or snapshot.orders.issue_waived)


def linked_issue(snapshot: Snapshot) -> Iterator[Check]:
    if snapshot.policy.rules.needs_issue:
        lacks = lacks_issue(snapshot)
        yield Check("issue", not lacks, say("gates.needs_issue" if lacks else "gates.has_issue"))


def forge_obstacles(snapshot: Snapshot) -> Iterator[Check]:
    for obstacle in snapshot.pull.obstacles:
        yield Check("forge", False, say(f"gates.forge_{obstacle}", target=code(snapshot.pull.target)))
