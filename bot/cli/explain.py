from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli import config_option
from bot.cli._guest import forge_option, with_bot
from handlers.texts.markup import as_text

if TYPE_CHECKING:
    from bot.context import Bot
    from bot.store.merges import Merge
    from bot.store.record import Explanation, Record


def _plain(text: str) -> str:
    return as_text(text, is_markdown=False)


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def _tree(nodes: Sequence[Explanation], depth: int = 1) -> Iterator[str]:
    for node in nodes:
        mark = click.style("✓", fg="green") if node.passed else click.style("✗", fg="red")
        yield f"{'  ' * depth}{mark} {_plain(node.name)}: {as_text(node.reason)}"
        yield from _tree(node.parts, depth + 1)


def _verdict(name: str, record: Record) -> Iterator[str]:
    pull, heads = record.pull, record.trail.heads
    at = f" at {heads[-1][:12]}" if heads else ""
    yield _plain(f"{name}!{pull.number} into {pull.target}{at}, {pull.state}: {pull.title}")
    yield from _tree(record.explanation)


def _merge(merge: Merge) -> Iterator[str]:
    evidence = merge.evidence
    how = f"by the bot ({evidence.method})" if merge.by_bot else "by hand"
    how = "between a backup and its restore, by the bot or by hand," if merge.is_reconstructed else how
    landed = f", as {merge.commit[:12]} onto {merge.onto[:12]}" if merge.commit and merge.onto else ""
    yield _plain(f"Merged into {merge.target} {how} on {_time(merge.merged_at)}{landed}.")
    if merge.stopped_queue:
        yield "  What landed was not what had been reviewed and tested, and the merge queue was stopped."
    if not evidence.head:
        yield "  The bot never saw this PR open, so it knows of no votes and no tests."
        return
    tree = f", giving tree {evidence.tree[:12]}" if evidence.tree else ""
    yield f"  {'Content' if merge.by_bot else 'Content when the bot last looked'}: {evidence.head[:12]}{tree}"
    if evidence.unmet:
        yield f"  Gates that did not hold: {', '.join(evidence.unmet)}"
    yield "  Votes:" if evidence.votes else "  Votes: none"
    for vote in evidence.votes:
        modules = f", for {', '.join(vote.modules)}" if vote.modules else ""
        typed = f" (typed as /{vote.typed})" if vote.typed else ""
        yield "    " + _plain(f"{vote.login} /{vote.command} on {vote.head[:12]} at {_time(vote.at)}{modules}{typed}")
    if merge.tests_state and merge.tests_state != "passed":
        yield f"  Its tests had {'failed' if merge.tests_state == 'failed' else 'not finished'}."
    yield "  Tests:" if merge.tests else "  Tests: none"
    for test in merge.tests:
        counts = ", ".join(f"{count} {status}" for status, count in test.counts.items())
        findings = "".join(f"; {name}: {blame}" for name, blame in test.findings.items())
        yield "    " + _plain(f"{test.path} on {test.soc} ({test.runner}), tree {test.tree[:12]}: {counts}{findings}")


@click.command()
@click.argument("name", metavar="OWNER/REPO")
@click.argument("number", type=click.IntRange(min=1))
@config_option
@forge_option
def command(name: str, number: int, config_path: Path, forge: str | None) -> None:
    """Show the verdict tree of one PR, and the record of its merge.

    It costs API calls only for a PR that the bot has not looked at.
    """

    async def explain(bot: Bot) -> list[str]:
        from bot.reconcile.reconcile import look
        from bot.store.merges import Merges

        repo = bot.find_repo(name, forge)
        record, merge = await repo.pulls.load(number), await Merges(bot.redis, repo.id).get(number)
        if not merge:
            return list(_verdict(name, record or await look(repo, number)))
        heading = _verdict(name, record) if record else [_plain(f"{name}!{number}, merged: {merge.title}")]
        return [*heading, "", *_merge(merge)]

    click.echo("\n".join(with_bot(config_path, explain, may_be_new=True)))
