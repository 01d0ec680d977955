"""`dukou devices`."""

import json

import click

from bot.errors import UserError


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a list of {id, soc, healthy, ...}.")
@click.option(
    "--sandbox", type=click.Choice(["bubblewrap", "none"]), default="bubblewrap", help="The runner's --sandbox."
)
def command(as_json: bool, sandbox: str) -> None:
    """Show the NPUs that a runner would offer here, as npu-smi lists them."""
    import asyncio

    from runners.agent.errors import SetupError
    from runners.agent.mount_namespace import check_mount_namespace
    from runners.agent.npus import discover, doubts_about, trouble_of

    try:
        if sandbox != "none":
            check_mount_namespace()
        devices = asyncio.run(discover())
    except SetupError as error:
        raise UserError(str(error)) from None
    for doubt in doubts_about(devices):
        click.echo(f"Warning: {doubt}", err=True)
    rows = [
        {
            "id": device.logic,
            "soc": device.soc,
            "healthy": device.healthy,
            "busy": bool(device.processes),
            "chip": device.name,
            "card": device.card,
            "node": f"/dev/davinci{device.physical}",
        }
        for device in devices
    ]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    layout = "{id:<4}{soc:<5} {chip:<15} {card:<7}{node:<17}{state}"
    click.echo(layout.format(id="ID", soc="SOC", chip="CHIP", card="CARD", node="NODE", state="STATE"))
    for row, device in zip(rows, devices, strict=True):
        click.echo(layout.format(**row, state=trouble_of(device) or "free"))
