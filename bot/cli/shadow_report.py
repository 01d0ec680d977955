from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli import config_option
from bot.cli._guest import with_bot

if TYPE_CHECKING:
    from bot.context import Bot


async def _report(bot: Bot) -> None:
    from handlers.texts.markup import as_text

    repos = [site.repo(name) for site in bot.sites.values() for name in sorted(await site.known_repositories())]
    shadowed = [repo for repo in repos if repo and repo.settings.shadow]
    if not shadowed:
        click.echo("No repository has been shadowed. Set `shadow: true` on an entry of `repos`, and run `dukou serve`.")
    for repo in shadowed:
        summaries = await repo.pulls.summaries()
        differing = {number: summary for number, summary in sorted(summaries.items()) if summary.differences}
        click.echo(f"{repo.name} on {repo.site.name}: {len(differing)} of {len(summaries)} active PRs differ.")
        for number, summary in differing.items():
            for difference in summary.differences:
                click.echo(f"  {repo.name}!{number} {as_text(difference)}")


@click.command()
@config_option
def command(config_path: Path) -> None:
    """List the active PRs where our verdict on review and CLA differs from the present robot's labels."""
    with_bot(config_path, _report, may_be_new=True)
