from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bot.cli import config_option
from bot.cli._guest import with_bot

if TYPE_CHECKING:
    from bot.context import Bot


def _show(healthy: bool, line: str) -> bool:
    click.echo(f"{click.style('✓', fg='green') if healthy else click.style('✗', fg='red')} {line}")
    return healthy


@click.command()
@config_option
@click.option("--fix", is_flag=True, help="Create the webhook where it is missing.")
@click.option("--runner", is_flag=True, help="Check this host as a runner instead. The options below are for that.")
@click.option("--python", metavar="PATH", help="The interpreter for jobs.")
@click.option("--set-env", multiple=True, type=click.Path(exists=True, dir_okay=False), help="A script to source.")
@click.option("--work-dir", type=click.Path(file_okay=False, path_type=Path))
@click.option("--cpu-slots", type=click.IntRange(1, 1024))
@click.option("--sandbox", type=click.Choice(["bubblewrap", "none"]), default="bubblewrap")
def command(config_path: Path, fix: bool, runner: bool, **host: Any) -> None:
    """Try tokens, rights, hooks, git and the CLA service, or a runner's host, and say what to fix."""

    def examine_host() -> list[bool]:
        import asyncio

        from runners.agent.doctor import check_host

        return [_show(*line) for line in asyncio.run(check_host(**host))]

    async def examine_bot(bot: Bot) -> list[bool]:
        from bot.doctor import examine

        return [_show(each.healthy, f"{each.subject}: {each.detail}.") async for each in examine(bot, fix=fix)]

    if not all(examine_host() if runner else with_bot(config_path, examine_bot, may_be_new=True)):
        raise SystemExit(1)
