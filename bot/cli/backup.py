from pathlib import Path

import click

from bot.cli import config_option
from bot.errors import UserError


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
def command(file: Path, config_path: Path) -> None:
    """Save the store to a new file. The bot may keep running."""
    import asyncio

    from bot.config import load_config
    from bot.store.backup import Backup, take_backup
    from bot.store.backup_file import write_backup
    from bot.store.connection import IN_BULK, open_store

    async def take() -> Backup:
        async with open_store(load_config(config_path), as_guest=True, **IN_BULK) as redis:
            return await take_backup(redis)

    if file.exists():
        raise UserError(f"{file} exists. Give the backup a new name.")
    if not (backup := asyncio.run(take())).items:
        raise UserError(f"The store is empty, so nothing was saved. Is {config_path} what the bot runs with?")
    write_backup(backup, file)
    click.echo(f"Saved {len(backup.items):,} keys to {file}.")
