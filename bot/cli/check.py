"""`dukou check`."""

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli._checkout import Checkout, forge_kinds, read_files
from handlers.files.kinds import is_community_file, is_policy_file, kind_of, proper_name
from handlers.texts.markup import printable

if TYPE_CHECKING:
    from handlers.files.findings import Finding
    from handlers.texts import Language


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--forge", type=forge_kinds, help="Whose ids count in a community's files. Default: any forge's.")
@click.option("--language", type=click.Choice(["en", "zh"]), default="en", show_default=True)
def command(files: tuple[Path, ...], forge: str | None, language: Language) -> None:
    """Check config, rules or ownership files.

    Exits with 1 if there is an error, and with 0 if there are only warnings.
    """
    found = _check(list(dict.fromkeys(files)), forge)
    for file, findings in found.items():
        for finding in findings:
            place = f"{file}:{finding.line}" if finding.line else file
            level = click.style("error", fg="red") if finding.is_error else click.style("warning", fg="yellow")
            click.echo(f"{place}: {level}: {printable(finding.text.render(language))}")
        if not findings:
            click.echo(f"{file}: ok")
    if any(finding.is_error for findings in found.values() for finding in findings):
        raise SystemExit(1)


def _check(files: list[Path], forge: str | None) -> dict[Path, list[Finding]]:
    from bot.config import read_file

    found: dict[Path, list[Finding]] = {file: [] for file in files}
    checkouts: dict[Checkout, Checkout] = {}
    in_place: dict[Checkout, dict[str, Path]] = defaultdict(dict)
    for file in files:
        content, checkout = read_file(file), Checkout.around(file.parent)
        checkout = checkout and checkouts.setdefault(checkout, checkout)
        path = checkout.relative(file) if checkout else ""
        if checkout and (proper_name(path) or is_community_file(path)):
            in_place[checkout][path] = file
        else:
            found[file] = _check_alone(file, content, forge, checkout)
    for checkout, by_path in in_place.items():
        for finding in _check_together(checkout, list(by_path), forge):
            found[by_path[finding.path]].append(finding)
    return found


def _check_together(checkout: Checkout, paths: list[str], forge: str | None) -> list[Finding]:
    from handlers.ownership.audit import check_community_files, check_repo_files
    from handlers.ownership.sources import Sources

    every = {*checkout.paths, *paths}
    findings = []
    if own := list(filter(is_policy_file, paths)):
        files = read_files(checkout.root, every, is_policy_file)
        findings += check_repo_files(Sources(checkout.name, "", forge or "", repo_files=files), own, every)
    if communal := list(filter(is_community_file, paths)):
        files = read_files(checkout.root, every, is_community_file)
        findings += check_community_files(Sources(checkout.name, "", forge or "", community_files=files), communal)
    return [finding for finding in findings if finding.path in paths]


def _check_alone(file: Path, content: bytes, forge: str | None, checkout: Checkout | None) -> list[Finding]:
    from bot.config import check_config
    from handlers.files.central import read_central
    from handlers.files.document import parse
    from handlers.files.findings import BrokenFile
    from handlers.ownership.audit import check_file

    path = str(file)
    if kind_of(path) is None:
        try:
            root = parse(path, content)
        except BrokenFile as broken:
            return list(broken.findings)
        keys = root.value if isinstance(root.value, dict) else {}
        if "configs" in keys:
            return list(read_central(path, content).findings)
        if file.stem.lower() == "config" or {"server", "forges", "repos"}.intersection(keys):
            return check_config(path, root, os.environ)
    return check_file(path, content, forge, checkout.paths if checkout else None)
