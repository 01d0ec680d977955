"""Soak the bot under faults, and have the oracle judge each seed. Exits with 1 if it finds anything."""

import asyncio
import re
import sys
from collections import Counter

import click

from tests.soak.launch import jobs_option, out_option, several_at_once, soak, table_head, table_row
from tests.soak.people import Mix

COLUMNS = ("PRs", "merged", "votes", "votes repeated", "tests run", "races reverted")


def _seeds(_context, _option, text):
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", text):
        raise click.BadParameter("Write it like 7, 1-20 or 1,5,9-12.")
    ranges = ([int(end) for end in part.split("-")] for part in text.split(","))
    return sorted({seed for ends in ranges for seed in range(min(ends), max(ends) + 1)})


async def _run(out, seed, prs):
    result = await soak(out / f"seed-{seed}", seed, prs, Mix())
    figures = (result["figures"].get(name, 0) for name in COLUMNS)
    cost = (round(result["seconds"]), round(sum(result["cpu"].values())))
    click.echo(table_row(seed, result["forge"], *figures, *cost, len(result["findings"])))
    for finding in result["findings"]:
        click.echo(f"seed {seed}: {finding['check']}: {finding['text']}", err=True)
    return result


@click.command(help=__doc__)
@click.option("--seeds", default="1-20", show_default=True, callback=_seeds)
@click.option("--prs", type=click.IntRange(1, 5000), default=300, show_default=True, help="For each seed.")
@jobs_option
@out_option
def main(seeds, prs, jobs, out):
    click.echo(table_head("seed", "forge", *COLUMNS, "seconds", "CPU seconds", "findings"))
    results = asyncio.run(several_at_once(jobs, [_run(out, seed, prs) for seed in seeds]))
    for part in ("figures", "faults", "exits", "cpu"):
        total = sum((Counter(result[part]) for result in results), Counter())
        click.echo(f"\n{part}: " + "; ".join(f"{name} {round(count):,}" for name, count in sorted(total.items())))
    sys.exit(any(result["findings"] for result in results))


main()
