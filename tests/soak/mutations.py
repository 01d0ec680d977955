"""Proof that the oracle can fail: break one guard in a copy of the source, and soak what that guard is there for.

python -m tests.soak.mutations [NAME...]
"""

import asyncio
import shutil
import sys
from dataclasses import dataclass, replace

import click

from tests.soak.launch import SOURCE, jobs_option, out_option, several_at_once, soak, table_head, table_row
from tests.soak.people import Mix

CALM = Mix(kinds={"docs": 1}, twists_per_pr=(0,), strikes=(), spoiled_calls_per_pr=0, pace=0.5, patience=90)


@dataclass(frozen=True)
class Mutation:
    caught_by: str
    mix: Mix
    edits: tuple
    """Each is a file, a text that it holds once, and what to put there."""
    prs: int = 6


def _broken(caught_by, *edits, twist=None, prs=6, **mix):
    twisted = {"twists": (twist,), "twists_per_pr": (1,), "given_up": 1} if twist else {}
    return Mutation(caught_by, replace(CALM, **twisted | mix), edits, prs)


ONE_BRANCH = ("master",)
TALLY, LEDGER, PROOF = "handlers/review/tally.py", "handlers/commands/ledger.py", "handlers/review/proof.py"
AFTERMATH, RECONCILE = "bot/merging/aftermath.py", "bot/reconcile/reconcile.py"
ORDERS, BLAME, EXCUSES = "handlers/commands/orders.py", "runners/blame.py", "runners/excuses.py"
LABELS = "add, remove = wanted - record.pull.labels - refused.keys(), record.pull.labels - wanted - refused.keys()"

MUTATIONS = {
    "cancel": _broken("reviewed", (ORDERS, "gone = set(map(id, withdrawn))", "gone = set()"), twist="cancel"),
    "deleted-vote": _broken(
        "reviewed", ("handlers/commands/obey.py", "and not entry.listed", "and False"), twist="delete", pace=1.5
    ),
    "edited-away": _broken(
        "reviewed", (LEDGER, "if call not in parsed.calls]", "if False]"), twist="edit_away", pace=1.5
    ),
    "edited-in": _broken("reviewed", (LEDGER, "if comment.edited else", "if False else"), twist="edit_in"),
    "rights": _broken(
        "reviewed",
        (TALLY, "pool, voters = people - barred, []", "pool, voters = frozenset(self.places), []"),
        twist="vote_without_right",
    ),
    "lapse": _broken(
        "reviewed", (TALLY, "module not in self.changed.get(head, self.touched)", "True"), twist="push", pace=1.5
    ),
    "history": _broken(
        "reviewed",
        ("handlers/snapshot.py", 'history = () if method == "squash" else self.commits', "history = ()"),
        twist="push_and_remove",
        branches=("v3", "v4"),
        prs=24,
    ),
    "proof": _broken(
        "reviewed",
        (PROOF, "    if named:\n", "    if not named:\n        return trail.heads[after.moves]\n    else:\n"),
        twist="push",
        pace=0.05,
    ),
    "retarget": _broken(
        "reviewed",
        (PROOF, "def same_target(", "same_target = lambda *_: True\ndef unused("),
        twist="retarget",
    ),
    "vote-after-revert": _broken(
        "reviewed",
        ("bot/reconcile/reverts.py", "reverts_by_vote[vote.id] = tuple(reverts)", "pass"),
        kinds={"stack_reverted_by_push": 1},
        branches=ONE_BRANCH,
        given_up=1,
        prs=2,
    ),
    "hold": _broken(
        "reviewed",
        ("handlers/gates/content.py", '"hold", False, say("gates.held"', '"hold", True, say("gates.held"'),
        twist="hold",
    ),
    "near-miss-withdrawal": _broken(
        "reviewed",
        (ORDERS, 'elif name != "cla cancel":', 'elif name != "cla cancel":\n            return False'),
        twist="mistype_withdrawal",
        prs=1,
    ),
    "near-miss-hold": _broken(
        "reviewed",
        (ORDERS, 'if name == "hold":', 'if name == "hold":\n            return False'),
        twist="mistype_hold",
        prs=1,
    ),
    "cla": _broken("reviewed", ("handlers/gates/cla.py", "elif unsigned:", "elif False:"), kinds={"unsigned": 1}),
    "own-rules": _broken(
        "reviewed",
        ("bot/reconcile/assess.py", "record.pull.target, visit.base", "record.pull.target, visit.head"),
        kinds={"usurper": 1},
        prs=2,
    ),
    "last-look": _broken(
        "reviewed",
        (RECONCILE, "read(visit, Need.EVERYTHING, before_merge=True)", "read(visit, Need.NOTHING)"),
        ("bot/merging/merge.py", "time.monotonic() - visit.listed_at > STALE_SECONDS", "False"),
        branches=ONE_BRANCH,
        pace=0.05,
        prs=12,
    ),
    "failed-tests": _broken(
        "green",
        ("runners/findings.py", "return self not in (Blame.HOST, Blame.BROKEN, Blame.FLAKY)", "return False"),
        kinds={"broken": 1},
    ),
    "same-failure": _broken(
        "verified",
        (EXCUSES, "return signatures.includes_all(", "return True or signatures.includes_all("),
        kinds={"regression_in_broken_test": 1},
        prs=1,
    ),
    "five-passes": _broken(
        "flaky", (EXCUSES, "REQUIRED_PASSES = 5", "REQUIRED_PASSES = 2"), kinds={"new_flake": 1}, prs=1
    ),
    "other-environment": _broken(
        "verified",
        (BLAME, "for environment in file.other_environments:", "for environment in ():"),
        kinds={"regression_with_dependency": 1},
        prs=4,
    ),
    "reuse": _broken(
        "verified",
        (
            "runners/footprints/choice.py",
            "    if path := voids_every_pass(",
            "    return {}\n    if path := voids_every_pass(",
        ),
        kinds={"collision": 1},
    ),
    "revert": _broken(
        "race", (AFTERMATH, "await mirror.push(revert, attempt.target)", "pass"), kinds={"head_race": 1}, prs=2
    ),
    "queue-stop": _broken(
        "race",
        (AFTERMATH, "await stop.set(Stop(visit.number, landing.before))", "pass"),
        kinds={"head_race": 1, "docs": 2},
        branches=ONE_BRANCH,
        prs=10,
    ),
    "landing": _broken(
        "once",
        ("bot/merging/landing.py", "Landing(Outcome.AS_EXPECTED,", "Landing(Outcome.UNREVIEWED,"),
        prs=2,
    ),
    "poll": _broken("merged", ("bot/reconcile/poll.py", "await _wake(repo, pull)", "pass"), webhooks_lost=0.7, prs=12),
    "operate-log": _broken(
        "retyped", (PROOF, "else _by_log(moment, trail, log, counted)", "else None"), prs=40, at_once=40, pace=0.2
    ),
    "machine-fault": _broken(
        "blame",
        (BLAME, "MACHINE_ATTEMPTS = 4", "MACHINE_ATTEMPTS = 1"),
        kinds={"code": 1},
        strikes=("kill a runner", "fill a runner's disk"),
        prs_per_strike=2,
        at_once=8,
        prs=20,
    ),
    "own-comments": _broken(
        "status",
        ("bot/reconcile/comments.py", "if comment := listed or found.get(name):", "if comment := listed:"),
        strikes=("kill both bots at a comment",),
        prs_per_strike=4,
        at_once=1,
    ),
    "label-diff": _broken("flap", ("bot/reconcile/publish.py", LABELS, "add, remove = wanted, record.pull.labels")),
    "label-repair": _broken(
        "labels",
        ("bot/reconcile/publish.py", LABELS, "add, remove = wanted - record.pull.labels, set()"),
        twist="label_by_hand",
    ),
    "leases": _broken(
        "cards",
        ("bot/testing/dispatch.py", "else busy.get((name, slot.id))", "else None"),
        ("runners/agent/devices.py", "await stack.enter_async_context(self._locks[soc, number])", "pass"),
        kinds={"shared": 1},
        pace=0.05,
        prs=18,
    ),
}


def break_copy(copy, edits):
    for package in ("bot", "handlers", "runners", "tests"):
        shutil.copytree(SOURCE / package, copy / package)
    for name, old, new in edits:
        text = (copy / name).read_text()
        if text.count(old) != 1:
            raise click.ClickException(f"{name} no longer holds {old!r} once. Point the mutation at today's guard.")
        (copy / name).write_text(text.replace(old, new))


async def _findings(name, out):
    mutation, source = MUTATIONS[name], out / f"{name}-source"
    try:
        findings = (await soak(out / name, 1, mutation.prs, mutation.mix, source))["findings"]
    finally:
        shutil.rmtree(source)
    expected = [finding for finding in findings if finding["check"] == mutation.caught_by]
    first = next((finding["text"] for finding in expected + findings), "none")
    click.echo(table_row(name, mutation.prs, mutation.caught_by, len(expected), first))
    return expected, findings


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MUTATIONS)), metavar="[NAME]...")
@click.option("--control", is_flag=True, help="Soak the same stories with nothing broken, and expect no finding.")
@jobs_option
@out_option
def main(names, control, jobs, out):
    for name in (names := list(dict.fromkeys(names or MUTATIONS))):
        break_copy(out / f"{name}-source", () if control else MUTATIONS[name].edits)
    click.echo(table_head("guard", "PRs", "check", "findings", "the first"))
    results = asyncio.run(several_at_once(jobs, [_findings(name, out) for name in names]))
    sys.exit(any(findings if control else not expected for expected, findings in results))


if __name__ == "__main__":
    main()
