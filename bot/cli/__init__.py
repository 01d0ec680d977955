"""The `dukou` command. Each module here defines one subcommand, `command`, and imports what is slow inside it."""

import importlib
import pkgutil
from pathlib import Path

import click

from bot.errors import UserError

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="config.yaml",
    envvar="DUKOU_CONFIG",
    show_default=True,
    help="The operator's settings.",
)


class Subcommands(click.Group):
    def _modules(self) -> dict[str, str]:
        names = (module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))
        return {name.rstrip("_").replace("_", "-"): name for name in names}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        return importlib.import_module(f"{__name__}.{module}").command if module else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Subcommands)
@click.version_option(package_name="dukou")
def main() -> None:
    """Review, test and merge pull requests on GitCode, Gitee, GitHub and Gitea."""
