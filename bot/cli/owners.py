"""`dukou owners`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli._checkout import Checkout, forge_kinds, read_files
from bot.errors import UserError
from handlers.texts.markup import printable

if TYPE_CHECKING:
    from handlers.ownership.model import Module
    from handlers.policy import Policy

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--community", type=FOLDER, help="A checkout of the repository that holds sig-info.yaml.")
@click.option("--repo", metavar="OWNER/REPO", help="This repository's name. Default: from the remote `origin`.")
@click.option("--branch", help="The target branch. Default: the one checked out.")
@click.option("--forge", type=forge_kinds, default="gitcode", show_default=True, help="Whose ids count.")
def command(paths: tuple[Path, ...], community: Path | None, repo: str | None, branch: str | None, forge: str) -> None:
    """Show who may vote on files or folders of this checkout.

    The files are read from the working tree, so an edit can be tried before it is committed.
    """
    checkout = Checkout.around(Path.cwd())
    if checkout is None:
        raise UserError("This folder is not in a git checkout. Run `dukou owners` inside the repository.")
    policy = _policy(checkout, community, repo or checkout.name, branch or checkout.branch, forge)
    for finding in policy.warnings:
        click.echo(f"warning: {printable(finding.render())}", err=True)
    if community and not policy.sig_info and not policy.rules.modules:
        name = repo or checkout.name
        click.echo(f"warning: No sig-info.yaml lists {name}. If that is a fork's name, give --repo.", err=True)
    click.echo("\n\n".join(_describe(policy, checkout, [checkout.relative(path) for path in paths])))


def _policy(checkout: Checkout, community: Path | None, repo: str, branch: str, forge: str) -> Policy:
    from handlers.files.findings import BrokenFile
    from handlers.policy import Sources, build_policy, is_community_file, is_policy_file

    community_files = {}
    if community:
        listing = (path.relative_to(community).as_posix() for path in community.rglob("*.yaml"))
        community_files = read_files(community, listing, is_community_file)
        if not community_files:
            raise UserError(f"{community} holds no sig-info.yaml. Give a checkout of the community repository.")
    sources = Sources(
        repo,
        branch,
        forge,
        repo_files=read_files(checkout.root, checkout.paths, is_policy_file),
        community=repo if community and community.resolve() == checkout.root else None,
        community_files=community_files,
    )
    try:
        return build_policy(sources)
    except BrokenFile as broken:
        raise UserError("\n".join(printable(finding.render()) for finding in broken.findings)) from None


def _describe(policy: Policy, checkout: Checkout, paths: list[str]) -> list[str]:
    ownership = policy.ownership
    asked: dict[Module, dict[str, None]] = {}
    for path in paths:
        below = [each for each in checkout.paths if path == "." or each.startswith(f"{path}/")]
        for file in below or [path]:
            asked.setdefault(ownership.module_of(file), {})[f"{path}/" if below else path] = None

    def names(logins: frozenset[str]) -> str:
        return ", ".join(ownership.spelling(login) for login in sorted(logins)) or "nobody"

    blocks = [
        [
            f"{module.name}  ({module.source}{f':{module.line}' if module.line else ''})",
            f"  for: {', '.join(covered)}",
            f"  /approve, {module.approve_need} of: {names(module.committers)}",
            f"  /lgtm, {module.lgtm_need} of: {names(module.reviewers)}",
        ]
        for module, covered in asked.items()
    ]
    if ownership.keepers:
        blocks.append([f"Branch keepers: {names(ownership.keepers)}"])
    return ["\n".join(map(printable, block)) for block in blocks]
