"""A checkout's test settings and test files: from its rules if it has any, and from pytest for the rest."""

import os
from pathlib import Path

from bot.errors import UserError
from bot.local.running import run_collection
from bot.local.store import Store
from bot.local.worktree import Files
from handlers.files.kinds import DUKOU_FILE
from runners import discovery
from runners.agent.host import Host
from runners.planning import digest
from runners.protocol import Step, decode_path
from runners.selection import all_tests
from runners.settings import TestSettings

PROJECT_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")


def _from_rules(root: Path, branch: str) -> TestSettings | None:
    from bot.config import read_file
    from handlers.files.findings import BrokenFile
    from handlers.files.layers import read_dukou, resolve

    try:
        return resolve([read_dukou(DUKOU_FILE, read_file(root / DUKOU_FILE)).use([])], branch)[0].tests
    except BrokenFile:
        raise UserError(f"{DUKOU_FILE} has errors. `dukou check {DUKOU_FILE}` lists them.") from None


def load_settings(root: Path, here: Path, branch: str) -> TestSettings:
    """Without rules, tests run in the project that `here` is in, which may be one of several in the checkout."""
    if (root / DUKOU_FILE).exists() and (settings := _from_rules(root, branch)):
        return settings
    inside = (folder for folder in (here, *here.parents) if folder.is_relative_to(root))
    project = next((folder for folder in inside if any((folder / name).exists() for name in PROJECT_FILES)), root)
    return TestSettings(cwd=project.relative_to(root).as_posix())


def _estimate_tests(root: Path, files: Files, settings: TestSettings) -> list[str]:
    paths = (root / path for path in discovery.list_config_paths(settings))
    configs = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    return list(filter(discovery.parse_collection_options(configs, settings).includes, files))


async def find_tests(host: Host, root: Path, store: Store, files: Files, settings: TestSettings) -> list[str]:
    if not settings.uses_discovery:
        return all_tests(files, settings)
    key = digest(sorted(files), discovery.digest_configuration(files, settings), os.environ.get("PYTEST_ADDOPTS"))
    known_key, found = store.note("tests") or ("", [])
    if known_key != key:
        result = await run_collection(host, Step.DISCOVER, settings)
        found = list(map(decode_path, result.files))
        if result.failed:
            # Running them shows what is broken.
            found += _estimate_tests(root, files, settings)
        else:
            store.set_note("tests", [key, found])
    return all_tests(files, settings, discovery.complete_tests(found, files, settings))
