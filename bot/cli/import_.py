"""`dukou import`."""

from pathlib import Path
from typing import Any

import click

from bot.errors import UserError
from handlers.texts.markup import printable


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--forge", default="gitcode", show_default=True, help="The forge's name in config.yaml.")
@click.option("--community", metavar="OWNER/REPO", help="The repository that holds sig-info.yaml.")
def command(file: Path, forge: str, community: str | None) -> None:
    """Turn bot-review-config.yaml into the `repos` of config.yaml."""
    from bot.config import read_file
    from handlers.files.central import read_central
    from handlers.files.findings import BrokenFile, Finding
    from handlers.files.kinds import REPO_NAME

    if community and not REPO_NAME.fullmatch(community):
        raise UserError(f"--community {community!r} is not a repository's name. Write OWNER/REPO.")
    warnings: list[Finding] = []
    try:
        repos = read_central(str(file), read_file(file)).use(warnings)
    except BrokenFile as broken:
        raise UserError("\n".join(printable(finding.render()) for finding in broken.findings)) from None
    for finding in warnings:
        click.echo(f"warning: {printable(finding.render())}", err=True)
    common = {"community": community} if community else {}
    click.echo(_as_yaml([{"forge": forge, "name": name, **common, "rules": rules} for name, rules in repos.items()]))
    click.echo(
        "The CLA service is not in that file. Give each entry its `cla`, with the `label_prefix` of the labels above: "
        "until then a required label such as ascend-cla/yes is left to another bot.",
        err=True,
    )


def _as_yaml(entries: list[dict[str, Any]]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
            super().increase_indent(flow, indentless=False)

        def generate_anchor(self, node: yaml.Node) -> str:
            self.last_anchor_id += 1
            return f"rules{self.last_anchor_id}"

    def mapping(dumper: Dumper, data: dict[str, Any]) -> yaml.Node:
        return dumper.represent_mapping("tag:yaml.org,2002:map", data, flow_style="label" in data)

    Dumper.add_representer(dict, mapping)
    text = yaml.dump({"repos": entries}, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=120)
    return text.rstrip().replace("${", "$${")
