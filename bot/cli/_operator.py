"""For the operator's commands, which work on the store with the settings, or on a running bot with a token."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bot.cli import config_option
from bot.cli._guest import forge_option, with_bot
from bot.errors import UserError

TOKEN_VARIABLE = "DUKOU_OPERATOR_TOKEN"

server_option = click.option(
    "--server", metavar="URL", help=f"Ask the bot at this address, with {TOKEN_VARIABLE}, instead of using --config."
)


async def _send(server: str, order: dict[str, Any]) -> str:
    import aiohttp

    from handlers.texts.markup import as_text

    if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise UserError(f"--server needs the bot's `server.operator_token` in {TOKEN_VARIABLE}.")
    url, headers = f"{server.rstrip('/')}/operator", {"Authorization": f"Bearer {token}"}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=120, connect=10)) as http,
            http.post(url, json=order, headers=headers, allow_redirects=False) as response,
        ):
            said = as_text((await response.text(errors="replace"))[:2000], is_markdown=False)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise UserError(f"Cannot reach {server}: {error}. Give the bot's address, with http:// or https://.") from None
    if response.content_type != "text/plain" or response.status in (404, 405):
        raise UserError(f"{server} does not answer like a dukou bot (HTTP {response.status}). Check --server.")
    if response.status != 200:
        raise UserError(said)
    return said


def _give(config_path: Path, server: str | None, **order: Any) -> None:
    if server:
        import asyncio

        click.echo(asyncio.run(_send(server, order)))
    else:
        from bot.operations import orders

        click.echo(with_bot(config_path, orders.validate_python(order).carry_out))


def _command(kind: str, summary: str, *parameters: Callable[..., Any]) -> click.Command:
    def give(**values: Any) -> None:
        _give(kind=kind, **values)

    for parameter in reversed([*parameters, config_option, server_option]):
        give = parameter(give)
    return click.command(kind, help=summary)(give)


def queue_command(kind: str, summary: str) -> click.Command:
    return _command(kind, summary, click.argument("repo", metavar="OWNER/REPO"), click.argument("branch"), forge_option)


def runner_command(kind: str, summary: str) -> click.Command:
    return _command(kind, summary, click.argument("name"))


def create_account_command(kind: str, summary: str) -> click.Command:
    return _command(
        kind, summary, click.argument("forge"), click.argument("login"), click.argument("account_id", metavar="ID")
    )


def create_fingerprint_command(kind: str, summary: str) -> click.Command:
    return _command(kind, summary, click.argument("fingerprint"))
