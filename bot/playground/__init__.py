"""A local forge over real git repositories, for the demo, the scenario tests and the benchmarks.

    async with Playground(folder, kind="gitcode") as forge:
        repo = await forge.create_repo("Ascend/pytorch", files={"README.md": "Hello"})
        pr = await repo.open_pr(by="lin", files={"ops/matmul.py": "..."})
        await pr.comment("/lgtm", by="wei")

`Repo`, `Pull` and `Comment` are one model for every forge. Their methods are what people do on the website, with no
check of rights, and return once their webhooks are delivered. A dialect shows that model as one forge's API would.
"""

from bot.playground.changes import Change, Executable, Files, Submodule, Symlink
from bot.playground.comment import Comment
from bot.playground.events import Refused
from bot.playground.forge import Playground
from bot.playground.hooks import Delivery
from bot.playground.pull import Pull
from bot.playground.quirks import Quirks
from bot.playground.repo import Repo
from bot.playground.traffic import Call

__all__ = [
    "Call",
    "Change",
    "Comment",
    "Delivery",
    "Executable",
    "Files",
    "Playground",
    "Pull",
    "Quirks",
    "Refused",
    "Repo",
    "Submodule",
    "Symlink",
]
