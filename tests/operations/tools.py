"""Settings with no forge behind them, programs that only these tests need, and the CLI in this process."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest
import structlog
import yaml
from click.testing import CliRunner

from bot.cli import main
from bot.programs import cached_prefix, from_conda_forge

NOWHERE = "http://127.0.0.1:9"


def settings(folder, redis_url=None):
    folder.mkdir(exist_ok=True)
    server = {"listen": "127.0.0.1:0"} | ({"redis_url": redis_url} if redis_url else {})
    forge = {"kind": "gitcode", "token": "unused", "api_url": NOWHERE, "web_url": NOWHERE}
    repos = [{"forge": "gitcode", "name": "Ascend/gym"}]
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"server": server, "forges": {"gitcode": forge}, "repos": repos})
    )
    return folder / "config.yaml"


async def conda_program(name, versions=""):
    if not (cached_prefix(name) / "bin" / name).exists() and not os.environ.get("DUKOU_FAIL_ON_SKIP"):
        pytest.skip(f"needs {name}: set DUKOU_FAIL_ON_SKIP=1 to install it from conda-forge")
    return await from_conda_forge(name, versions) / name


def system_program(name, package):
    return Path(shutil.which(name) or pytest.skip(f"needs {name}: install the package {package}"))


async def dukou(config, *arguments):
    """The exit code and the output. A traceback fails the test."""
    words, logs = [*map(str, arguments), "--config", str(config)], structlog.get_config()
    try:
        result = await asyncio.to_thread(CliRunner().invoke, main, words, catch_exceptions=False)
    finally:
        structlog.configure(**logs)
    return result.exit_code, result.output
