"""Finding the programs that the bot runs."""

import os
import shutil

import pytest

from bot.errors import UserError
from bot.programs import cached_prefix, ensure_git, store_server
from tests.operations.tools import dukou, settings


def program(path, prints):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{prints}'\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def installed(name):
    path = program(cached_prefix(name) / "bin" / name, "from conda-forge")
    (cached_prefix(name) / ".installed").touch()
    return path


@pytest.mark.parametrize(("git", "redis", "will_do"), [("2.38.5", "6.2.14", False), ("2.100.0", "7.0.15", True)])
async def test_a_program_that_is_too_old_gives_way_to_conda_forges(on_path, git, redis, will_do):
    own = program(on_path / "git", f"git version {git}"), program(on_path / "redis-server", f"Redis server v={redis}")
    fallbacks = installed("git"), installed("valkey-server")
    await ensure_git()
    assert (shutil.which("git"), await store_server()) == (
        os.fspath(own[0] if will_do else fallbacks[0]),
        own[1] if will_do else fallbacks[1],
    )


async def test_a_cache_that_cannot_be_written_is_named_with_the_cure(on_path, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(UserError, match=r"cache/dukou.*Put valkey-server >=8 on PATH"):
        await store_server()


async def test_a_data_folder_that_cannot_be_written_is_named_with_the_cure(tmp_path):
    (tmp_path / ".dukou").touch()
    code, said = await dukou(settings(tmp_path), "backup", tmp_path / "saved.gz")
    assert (code, "change `server.data_dir`" in said) == (1, True)
