from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli import config_option
from bot.cli._guest import forge_option, with_bot

if TYPE_CHECKING:
    from bot.context import Bot


@click.command()
@click.argument("name", metavar="OWNER/REPO")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="Only merges from this day on, in UTC.")
@config_option
@forge_option
def command(name: str, since: datetime | None, config_path: Path, forge: str | None) -> None:
    """Print the record of merges, as JSON Lines: who voted on which content, and which tests passed on which tree."""

    async def export(bot: Bot) -> None:
        from bot.store.merges import Merges

        merges = Merges(bot.redis, bot.find_repo(name, forge).id)
        async for line in merges.lines(since.replace(tzinfo=UTC).timestamp() if since else 0):
            click.echo(line.encode(), nl=False)

    with_bot(config_path, export)
