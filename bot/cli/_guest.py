"""For commands that work on the bot's store, whether or not the bot is running."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.errors import Later, UserError

if TYPE_CHECKING:
    from bot.context import Bot


forge_option = click.option("--forge", help="The forge's name in the settings, if the repository is on several.")


def with_bot[T](config_path: Path, work: Callable[[Bot], Awaitable[T]], *, may_be_new: bool = False) -> T:
    """A store that no bot has used is most likely the wrong one, where an order would silently do nothing."""
    import asyncio
    import logging

    from bot.config import load_config
    from bot.context import open_bot
    from bot.forges.base import ForgeError
    from bot.git.process import GitError
    from bot.logs import set_up_logs

    async def run() -> T:
        async with open_bot(load_config(config_path), as_guest=True) as bot:
            if not may_be_new and not await bot.has_served():
                raise UserError(
                    f"No bot has served these repositories from this store. Is {config_path} what it runs with?"
                )
            return await work(bot)

    set_up_logs(logging.WARNING)
    try:
        return asyncio.run(run())
    except (ForgeError, GitError, Later) as error:
        raise UserError(f"The forge did not give what was asked for: {error}. `dukou doctor` may say why.") from None
