"""`dukou test`."""

import gc

import click

from bot.errors import UserError


@click.command()
@click.option("--base", metavar="REV", help="Run what the change since REV needs. [default: the main branch]")
@click.option("--all", "everything", is_flag=True, help="Run every test file, and record its footprint.")
@click.option("--dry-run", is_flag=True, help="Print the test files, one a line, and run nothing.")
@click.option("--cpu-slots", type=click.IntRange(1, 1024), help="Run this many files at once. [default: one per core]")
@click.option("--python", metavar="PATH", help="The interpreter for the tests. [default: the active one]")
def command(base: str | None, everything: bool, dry_run: bool, cpu_slots: int | None, python: str | None) -> None:
    """Run the tests that your change needs, committed or not, as the bot would.

    Exits with 1 if a test fails.
    """
    if everything and base is not None:
        raise click.UsageError("Give --base or --all, not both.")
    # What is imported stays, so collecting among it only delays the start.
    gc.disable()
    import asyncio

    from bot.local.session import Request, run_tests
    from runners.agent.errors import SetupError

    gc.freeze()
    gc.enable()
    try:
        passed = asyncio.run(run_tests(Request(base, everything, dry_run, cpu_slots, python)))
    except SetupError as error:
        raise UserError(str(error)) from None
    if not passed:
        raise SystemExit(1)
