import click


async def _demo(then_exit: bool) -> None:
    import asyncio
    import signal
    from contextlib import suppress

    from rich.console import Console

    from bot.cli._demo.crowd import gather_crowd, invite
    from bot.cli._demo.stage import staged
    from bot.cli._demo.story import tell_story
    from bot.programs import ensure_git

    console, task = Console(highlight=False), asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        await ensure_git()
        async with staged() as stage:
            await tell_story(stage, console)
            if not then_exit:
                await gather_crowd(stage)
                invite(stage, console)
                with suppress(asyncio.CancelledError):
                    await asyncio.Future()
                task.uncancel()
    except asyncio.CancelledError:
        raise click.Abort from None


@click.command()
@click.option("--exit", "then_exit", is_flag=True, help="Stop after the merge.")
def command(then_exit: bool) -> None:
    """Watch a PR go from opened to merged on a local forge, then try the forge and the bot's pages in a browser."""
    import asyncio
    import logging

    from bot.logs import set_up_logs

    set_up_logs(logging.WARNING)
    asyncio.run(_demo(then_exit))
