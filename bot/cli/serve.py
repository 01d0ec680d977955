from pathlib import Path

import click

from bot.cli import config_option
from bot.errors import UserError


async def _serve(path: Path) -> None:
    import asyncio
    import signal

    import structlog

    from bot.config import load_config
    from bot.service import serving

    signals = asyncio.Queue[int]()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with serving(load_config(path)) as service:
        while await signals.get() == signal.SIGHUP:
            try:
                await service.reload(load_config(path))
                structlog.get_logger().info("reloaded the settings")
            except UserError as error:
                structlog.get_logger().error("keeping the old settings", cause=str(error))


@click.command()
@config_option
def command(config_path: Path) -> None:
    """Run the bot. SIGHUP reloads the settings."""
    import asyncio

    from bot.logs import set_up_logs

    set_up_logs()
    asyncio.run(_serve(config_path))
