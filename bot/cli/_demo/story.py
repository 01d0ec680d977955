"""One pull request, from opened to merged, told in the terminal."""

import asyncio
import re
import time
from collections.abc import Callable

from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from bot.cli._demo.stage import Stage
from bot.errors import UserError
from bot.playground.pull import Pull

PATIENCE_SECONDS = 60
READING_SECONDS = 1.5
WIDEST = 110

SCALE = "def scale(value, factor):\n    return value {} factor\n"
TEST = "from ops.scale import scale\n\n\ndef test_scale():\n    assert scale(2, 3) == 6\n"
# Terminals disagree on the width of emoji, which would tear the frame.
SYMBOLS = {"✅": "✓", "❌": "✗", "⚠️": "!", " :+1:": "", "、": ",", ")(You": ") (You"}


def _as_markdown(table: re.Match[str]) -> str:
    head, *rows = (re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>.*</tr>", table[0]))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows)).replace("<br>", ", ")


def _for_terminal(status: str) -> str:
    """Without the greeting, the tip, the links, and what only a browser folds and lays out."""
    status = re.sub(r"(?s)<table>.*?</table>", _as_markdown, status[status.find("## ") :])
    status = re.sub(r"(?m)^(>.*|-{3,}|\[All logs.*)$|</?(details|summary)>| \(\[log\]\(.*?\)\)", "", status)
    for symbol, plain in SYMBOLS.items():
        status = status.replace(symbol, plain)
    return re.sub(r"\n{3,}", "\n\n", status)


class Narrator:
    def __init__(self, stage: Stage, console: Console) -> None:
        self.stage, self.console = stage, console
        self._shown: set[str] = set()

    def tell(self, line: str) -> None:
        self.console.print(f"\n[bold cyan]▶ {line}")

    async def show(self, pull: Pull, condition: Callable[[str], object]) -> None:
        """Wait for the status to meet a condition, and print the sections of it that are new."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ((status := self._status(pull)) and condition(status)):
            if time.monotonic() > deadline or self.stage.runner.returncode is not None:
                raise UserError(
                    f"The demo is stuck. The status:\n{status}\nThe runner:\n{self.stage.runner_log.read_text()}"
                )
            await asyncio.sleep(0.05)
        sections = [section.strip() for section in re.split(r"\n(?=#{2,3} )", _for_terminal(status))]
        new, self._shown = [section for section in sections if section not in self._shown], set(sections)
        title = "the status comment" if len(new) == len(sections) else "what changed in the status comment"
        labels = Text(f"labels: {', '.join(sorted(pull.labels))}", style="yellow")
        self.console.print(Panel(Markdown("\n\n".join(new)), title=title, subtitle=labels), width=WIDEST)
        if self.console.is_terminal:
            await asyncio.sleep(READING_SECONDS)

    def _status(self, pull: Pull) -> str:
        return next((comment.body for comment in pull.comments if comment.author == self.stage.forge.bot_login), "")


async def tell_story(stage: Stage, console: Console) -> None:
    narrator, repo = Narrator(stage, console), stage.repo
    console.print(
        f"[bold]dukou[/] serves {repo.name} on a local stand-in for GitCode.\n"
        "The store, git and the runner are real. The people are made up.\n"
        "The runner uses CPU slots and no sandbox: it runs only the demo's code."
    )
    narrator.tell("mei opens a PR that touches two modules. She has not signed the CLA.")
    files = {"src/ops/scale.py": SCALE.format("+"), "tests/test_scale.py": TEST}
    pull = await repo.open_pr(by="mei", files=files, title="Add a scale operator", body="Scales a value by a factor.")
    await narrator.show(pull, lambda _: "ascend-cla/no" in pull.labels)

    narrator.tell("mei signs the CLA, and says /check-cla.")
    stage.forge.cla.sign("mei@example.com")
    await pull.comment("/check-cla", by="mei")
    await narrator.show(pull, lambda status: "ascend-cla/yes" in pull.labels and "Signature Pass" in status)

    narrator.tell("mei says compile. Her operator has a bug, so the run is red.")
    await pull.comment("compile", by="mei")
    await narrator.show(pull, lambda status: "ci-pipeline-failed" in pull.labels and "**Tests** failed" in status)

    narrator.tell("mei pushes a fix. The tests start by themselves, and are green.")
    await pull.push({"src/ops/scale.py": SCALE.format("*")}, message="Multiply")
    await narrator.show(pull, lambda status: "ci-pipeline-passed" in pull.labels and "**Tests**" not in status)

    narrator.tell("lin reviews both modules: /lgtm. chen owns src/ops: /approve.")
    await pull.comment("/lgtm", by="lin")
    await pull.comment("/approve", by="chen")
    await narrator.show(pull, lambda status: "(1/1)" in status)

    narrator.tell("wei owns the rest: /approve.")
    await pull.comment("/approve", by="wei")
    await narrator.show(pull, lambda _: pull.merged)

    narrator.tell("Merged. This is the commit on master:")
    console.print(await repo.git("log", "-1", "--stat", "master"), markup=False, highlight=False)
