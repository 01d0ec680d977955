"""Write this release's stored fixture: `python -m tests.operations.make_stored`.

A release renames `unreleased.gz` after its version, and from then on the file stays as it is.
"""

import asyncio
import json
import logging
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from bot.logs import set_up_logs
from bot.store.backup import Item, take_backup
from bot.store.backup_file import write_backup
from tests.support.world import ON_CPU, RUNNER_TOKEN, World, until

STORED = Path(__file__).parent / "stored"
MERGED, PORT, RACED, QUEUED, HELD, RUNNING = range(1, 7)
PASSES = "def test_it():\n    pass\n"
NEVER_ENDS = "import time\n\n\ndef test_it():\n    time.sleep(600)\n"


async def _leave_some_of_everything(world):
    await world.create(tests=ON_CPU)
    await world.repo.create_branch("v2.1")
    await world.start_bot()
    await world.start_runner("--cpu-slots", 2, "--sandbox", "none", "--name", "runner-1")

    merged = await world.open_pr({"tests/test_merged.py": PASSES})
    await merged.comment("/sync v2.1", by="mei")
    await merged.review()
    await merged.lands()
    await until(lambda: PORT in world.repo.pulls)

    raced = await world.open_pr({"docs/raced.md": "reviewed\n"})
    raced.before_merge = lambda: raced.raw.push({"docs/raced.md": "not reviewed\n"})
    await raced.review()
    await raced.lands()

    queued = await world.open_pr({"tests/test_queued.py": PASSES})
    await queued.review()
    await queued.reaches("ci-pipeline-passed")

    held = await world.open_pr({"docs/held.md": "first\n"})
    await held.push({"docs/held.md": "second\n"})
    world.later()
    await held.comment("/lgtm", by="lin")
    await held.comment("/hold", by="zhao")

    running = await world.open_pr({"tests/test_running.py": NEVER_ENDS})
    await running.comment("compile", by="mei")
    await running.reaches("ci-pipeline-running")
    await world.poll()
    assert [pr.number for pr in (merged, raced, queued, held, running)] == [MERGED, RACED, QUEUED, HELD, RUNNING]


def _anonymous(items, world):
    text = json.dumps(items)
    stand_ins = {
        str(world.root): "/var/lib/dukou",
        urlsplit(world.url).netloc: "bot.example.org",
        urlsplit(world.forge.web_url).netloc: "forge.example.org",
        urlsplit(world.forge.cla.sign_url).netloc: "cla.example.org",
    }
    for real, stand_in in stand_ins.items():
        text = text.replace(real, stand_in)
    places = (tempfile.gettempdir() + "/", sys.prefix, f"{Path.home()}/", f"{Path.cwd()}/", "127.0.0.1")
    for private in (*places, f'"{socket.gethostname()}', world.forge.token, world.forge.webhook_secret, RUNNER_TOKEN):
        assert private not in text, f"The store holds {private}. Give it a stand-in."
    return [Item(*item) for item in json.loads(text)]


async def main():
    set_up_logs(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as root:
        async with World(Path(root).resolve(), "gitcode") as world:
            await _leave_some_of_everything(world)
            backup = await take_backup(world.service.bot.redis)
    path = STORED / "unreleased.gz"
    write_backup(replace(backup, items=_anonymous(backup.items, world)), path)
    path.chmod(0o644)
    print(f"Wrote {len(backup.items)} keys to {path}")


if __name__ == "__main__":
    asyncio.run(main())
