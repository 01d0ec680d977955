import shlex
from datetime import UTC, datetime
from pathlib import Path

import click

from bot.cli import config_option


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", "overwrite", is_flag=True, help="Discard what the store holds.")
@click.option("--up-to-date", is_flag=True, help="The bot has not run since the backup: pause no merge queue.")
@config_option
def command(file: Path, overwrite: bool, up_to_date: bool, config_path: Path) -> None:
    """Fill the store from a backup. The bot must be stopped."""
    import asyncio

    from bot.config import load_config
    from bot.store.backup_file import read_backup
    from bot.store.restoring import restore

    config, backup = load_config(config_path), read_backup(file)
    restored = asyncio.run(restore(config, backup, overwrite=overwrite, up_to_date=up_to_date))
    taken_at = datetime.fromtimestamp(backup.taken_at, UTC)
    click.echo(
        f"Restored the state of {taken_at:%Y-%m-%d %H:%M} UTC. PRs to be read again: {len(restored.subjects):,}."
    )
    for subject in restored.unchecked:
        click.echo(f"{subject} was being merged at that time. Check that what landed is what was reviewed.")
    if restored.queues:
        click.echo("The merge queues are paused, in case one was stopped since. Check each branch, then:")
    for repo, branch in sorted(restored.queues):
        forge, _, name = repo.partition("/")
        click.echo("  " + shlex.join(["dukou", "resume", "--forge", forge, name, branch]))
