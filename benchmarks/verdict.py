"""The time for a verdict as PRs grow, and for checking votes after a rebase beside the bare git commands."""

import asyncio
import random
import statistics
import subprocess
import time

from benchmarks._stage import stage
from bot.git import drift
from bot.git.content import read_content
from bot.git.drift import read_drift
from bot.git.process import Git
from handlers.commands.ledger import Ledger, record_comments
from handlers.commands.obey import obey
from handlers.facts import Comment, PullRequest, State
from handlers.plan import wanted_labels
from handlers.policy import Sources, build_policy
from handlers.review.proof import Moment, Sighting, Trail
from handlers.review.suggest import suggest
from handlers.review.tally import tally
from handlers.snapshot import Content, Snapshot
from handlers.texts.status import Status
from handlers.verdict import decide

REMARKS = [
    "/lgtm",
    "/approve",
    "Looks right to me.\n/lgtm",
    "> Why not `torch.empty`?\n\nBecause of **alignment**.\n\n/lgtm",
    "compile",
    "/lgtm cancel",
    *["Could this be simpler?\n```python\nfor row in rows:\n    total += row\n```\nIt is slow on A2."] * 4,
]


def verdict_seconds(scale):
    """From raw comments and paths to labels and the status comment, with nothing cached but the parsed rules."""
    dice, people = random.Random(scale), [f"user{n}" for n in range(100 * scale)]
    modules = [
        {"paths": [f"src/m{n}"], "committers": dice.sample(people, 5), "reviewers": dice.sample(people, 15)}
        for n in range(200 * scale)
    ]
    sources = Sources("Org/repo", "master", "gitcode", {}, {"modules": modules, "tests": False}, None, {}, None, {})
    policy = build_policy(sources)
    paths = frozenset(f"src/m{n % len(modules)}/part{n % 7}/file{n}.py" for n in range(5000 * scale))
    comments = [Comment(str(n), dice.choice(people), dice.choice(REMARKS), 100 + n) for n in range(1000 * scale)]
    pull = PullRequest(1, State.OPEN, "Title", "", "mei", "master", frozenset(), False, 0, 0)
    content = Content("b" * 40, "a" * 40, "b" * 40, "c" * 40, (), paths, paths)

    began = time.process_time()
    seen = Sighting(0)
    ledger = record_comments(Ledger(), comments, Ledger().unread(comments), lambda at: Moment(at, seen, seen), 0)
    snapshot = Snapshot(
        "https://forge.example", pull, content, Trail((content.head,)), policy, obey(ledger, "mei", policy)
    )
    verdict = decide(snapshot, tally(snapshot), None)
    wanted_labels(snapshot, verdict)
    Status(snapshot, verdict, suggest(verdict.review, [], {}, {}, "seed")).render()
    return time.process_time() - began


async def after_rebase(files):
    async with stage() as world:
        await world.repo.commit({f"lib/f{n}.py": f"A = {n}\n" * 20 for n in range(3000)})
        pr = await world.open_pr({f"lib/f{n}.py": f"B = {n}\n" * 20 for n in range(files)})
        reviewed = pr.head
        base = await world.repo.commit({f"lib/f{n}.py": "" for n in range(2900, 3000)})
        await pr.rebase()
        git, ratios = Git(world.repo.path), []
        for attempt in range(9):
            began = time.perf_counter()
            for head in (reviewed, pr.head):
                subprocess.run(["git", "-C", git.path, "merge-tree", "--write-tree", base, head], capture_output=True)
            subprocess.run(["git", "-C", git.path, "diff-tree", "-r", base, pr.head], capture_output=True, check=True)
            bare, began = time.perf_counter() - began, time.perf_counter()
            drift._remembered.cache_clear()
            content = await read_content(git, str(attempt), base, pr.head)
            assert not (await read_drift(git, content, reviewed, with_history=False)).paths
            ratios.append(((time.perf_counter() - began) / bare, bare))
        ratio, bare = statistics.median_low(ratios)
        print(f"Votes after a rebase of {files} files: {ratio * bare * 1000:.0f} ms, {ratio:.1f} times bare git")


async def run():
    small, large = (min(verdict_seconds(scale) for _ in range(3)) for scale in (1, 10))
    print(f"A verdict for 5,000 files, 200 modules, 1,000 comments: {small * 1000:.0f} ms")
    print(f"Ten times all three: {large * 1000:.0f} ms, {large / small:.1f} times as long")
    for files in (5, 500):
        await after_rebase(files)


if __name__ == "__main__":
    asyncio.run(run())
