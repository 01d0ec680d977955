"""`dukou schema`."""

import json

import click


@click.command()
def command() -> None:
    """Print the JSON Schema of .infra/dukou.yaml, for editors."""
    from handlers.rules import Rules

    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Rules.model_json_schema()}
    click.echo(json.dumps(schema | {"title": ".infra/dukou.yaml"}, indent=2))
