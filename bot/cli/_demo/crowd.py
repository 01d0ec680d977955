"""A few more PRs, each in another state, for those who stay to look around."""

import asyncio
import shlex

from rich.console import Console

from bot.cli._demo.stage import RELEASE, Stage
from bot.operations import Pause
from bot.playground import Pull

MEAN = "def mean(values):\n    return sum(values) / {}\n"
WRONG_CLAMP = "def clamp(x, low, high):\n    return min(low, max(x, high))\n"
TEST_CLAMP = "from ops.clamp import clamp\n\n\ndef test_inside():\n    assert clamp(5, 0, 9) == 5\n"
SOAK = """\
import time


def test_soak(capsys):
    for step in range(1, 301):
        with capsys.disabled():
            print(f"step {step}/300: loss {1 / step:.5f}", flush=True)
        time.sleep(1)
"""


async def _open(stage: Stage, by: str, title: str, files: dict[str, str], target: str | None = None) -> Pull:
    return await stage.repo.open_pr(by=by, files=files, title=title, target=target)


async def _say(stage: Stage, pull: Pull, *comments: tuple[str, str]) -> None:
    """A vote counts only for a commit that the bot has seen, so it is given time to look."""
    await stage.settle()
    for login, body in comments:
        await pull.comment(body, by=login)


async def _vote_then_push(stage: Stage, pull: Pull) -> None:
    await _say(stage, pull, ("sun", "/lgtm"), ("lin", "/lgtm"))
    await stage.settle()
    stage.forge.advance(2)
    await pull.push({"src/ops/mean.py": MEAN.format("max(len(values), 1)")}, message="Allow an empty list")


async def gather_crowd(stage: Stage) -> None:
    await Pause(repo=stage.repo.name, branch=RELEASE).carry_out(stage.bot)
    nearly = await _open(stage, "mei", "Explain how to add an operator", {"docs/operators.md": "# Operators\n"})
    lapsed = await _open(stage, "mei", "Add a mean operator", {"src/ops/mean.py": MEAN.format("len(values)")})
    red = await _open(
        stage, "sun", "Add a clamp operator", {"src/ops/clamp.py": WRONG_CLAMP, "tests/test_clamp.py": TEST_CLAMP}
    )
    slow = await _open(stage, "zhao", "Add a five-minute soak test", {"tests/test_soak.py": SOAK})
    await _open(stage, "kai", "Fix a typo in the README", {"README.md": "# Demo\n"})
    queued = await _open(stage, "mei", f"Release notes for {RELEASE}", {"docs/notes.md": "# Notes\n"}, RELEASE)
    await asyncio.gather(
        _say(stage, nearly, ("lin", "/lgtm")),
        _say(stage, red, ("sun", "compile")),
        _say(stage, slow, ("zhao", "compile")),
        _say(stage, queued, ("zhao", "/lgtm"), ("wei", "/approve")),
    )
    await _vote_then_push(stage, lapsed)
    await stage.settle()


def invite(stage: Stage, console: Console) -> None:
    name, settings = stage.repo.name, f"--config {shlex.quote(str(stage.config))}"
    console.print("\n[bold cyan]▶ Your turn. Six more PRs are open, each waiting for something else.[/]\n")
    for line in (
        f"  The forge, to comment and push as anyone:  {stage.forge_page_url}",
        f"  The bot's pages:                           {stage.url}/",
        "",
        "  On the forge, merge !2 with an /approve from wei. In another terminal, try:",
        f"    dukou explain {name} 1 {settings}",
        f"    dukou resume {name} {RELEASE} {settings}",
        "",
        "  Ctrl-C ends the demo, and removes all that it made.",
    ):
        console.print(line, markup=False, soft_wrap=True)
