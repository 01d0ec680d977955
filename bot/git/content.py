"""Reading what a PR contains, and what it would land."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from async_lru import alru_cache

from bot.git.attributes import use_attributes
from bot.git.process import Git, TooMuch
from handlers.snapshot import MOST_COMMITS, MOST_PATHS, Blob, Commit, Content

RAW = ("--raw", "--no-renames", "--no-abbrev", "--ignore-submodules=none", "-z")
COMMIT_FIELDS = ("%H", "%P", "%an", "%ae", "%ce", "%ct", "%s", "%(trailers:key=Co-authored-by,valueonly,unfold)")
LONGEST_TEXT = 4000
CACHE_SECONDS = 86400
"""What we make and put under no ref may be pruned after two weeks."""
MOST_CACHED_CHARACTERS = 200_000
CHARACTERS_PER_COMMIT = 500
# With a fixed date, the same trial merge is always the same commit.
FIXED_DATE = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")


def fields(output: bytes) -> list[str]:
    return output.decode(errors="backslashreplace").split("\0")[:-1]


def _raw_fields(git: Git, output: bytes) -> list[str]:
    if git.is_wary and output.count(b"\0:") + output.count(b"\0\n:") > MOST_PATHS:
        raise TooMuch("too many paths")
    return fields(output)


def _blob(record: str, path: str) -> Blob:
    """A raw record has a colon per parent, then the modes, then the object ids, each with the result last."""
    words = record.split()
    parents = words[0].count(":")
    return Blob(path, words[parents], words[2 * parents + 1])


async def changed_blobs(git: Git, old: str, new: str) -> frozenset[Blob]:
    """Without rename detection, so that both sides of a rename are there."""
    found = _raw_fields(git, await git.run("diff-tree", "-r", *RAW, old, new))
    return frozenset(map(_blob, found[::2], found[1::2], strict=True))


async def changed_paths(git: Git, old: str, new: str) -> frozenset[str]:
    return frozenset(blob.path for blob in await changed_blobs(git, old, new))


async def is_ancestor(git: Git, older: str, newer: str) -> bool:
    return not await git.run("rev-list", "--max-count=1", f"{newer}..{older}")


async def trial_merge(git: Git, base: str, head: str) -> tuple[str, tuple[str, ...]]:
    """The merged tree, and the paths in conflict. As in a checkout of `base`, its attributes apply."""
    options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z")
    async with use_attributes(git, base) as merging_git:
        output = await merging_git.run("merge-tree", *options, base, head, ok=(0, 1))
    if not output:
        await git.run("cat-file", "-e", f"{base}^{{commit}}")
        await git.run("cat-file", "-e", f"{head}^{{commit}}")
    tree, *conflicts = fields(output)
    return tree, tuple(filter(None, conflicts))


async def make_commit(
    git: Git,
    tree: str,
    parents: Iterable[str],
    message: str,
    *,
    dated: bool = False,
    author: tuple[str, str] | None = None,
) -> str:
    env = ({} if dated else FIXED_DATE) | (
        {"GIT_AUTHOR_NAME": author[0], "GIT_AUTHOR_EMAIL": author[1]} if author else {}
    )
    options = [word for parent in parents for word in ("-p", parent)]
    made = await git.run("commit-tree", tree, *options, stdin=message.encode(), env=env)
    return made.decode().strip()


def _commits(found: list[str]) -> Iterator[Commit]:
    at = 0
    while at < len(found):
        texts = (text[:LONGEST_TEXT] for text in found[at : at + len(COMMIT_FIELDS)])
        sha, parents, name, email, committer, date, subject, trailers = texts
        at += len(COMMIT_FIELDS)
        blobs = []
        while at < len(found) and found[at].lstrip("\n")[:1] in ("", ":"):
            if found[at].strip():
                blobs.append(_blob(found[at], found[at + 1]))
                at += 1
            at += 1
        yield Commit(
            sha,
            name,
            email,
            committer,
            int(date or 0),
            subject,
            " " in parents,
            tuple(blobs),
            tuple(trailers.splitlines()),
        )


async def commits_between(git: Git, base: str, head: str) -> tuple[Commit, ...]:
    """Oldest first. A merge commit's own changes are those that none of its parents has."""
    options = ("--root", "--diff-merges=combined", "--no-mailmap", "--topo-order", "--reverse")
    layout = "--format=" + "%x00".join(COMMIT_FIELDS)
    output = await git.run("log", *RAW, *options, layout, f"--max-count={MOST_COMMITS + 1}", f"{base}..{head}", "--")
    commits = tuple(_commits(_raw_fields(git, output)))
    if git.is_wary and len(commits) > MOST_COMMITS:
        raise TooMuch("too many commits")
    return commits


async def _read(git: Git, base: str, head: str) -> Content:
    fork_point = (await git.run("merge-base", base, head, ok=(0, 1))).decode().strip()
    if not fork_point:
        return Content(base, head, None, None)
    (tree, conflicts), own, commits = await asyncio.gather(
        trial_merge(git, base, head), changed_paths(git, fork_point, head), commits_between(git, base, head)
    )
    landing = own if fork_point == base else await changed_paths(git, base, tree)
    return Content(base, head, fork_point, None if conflicts else tree, conflicts, own, landing, commits)


@alru_cache(maxsize=128, ttl=CACHE_SECONDS)
async def _remembered(git: Git, generation: str, base: str, head: str) -> Content:
    try:
        return await _read(Git(git.path, is_wary=True), base, head)
    except TooMuch:
        return Content(base, head, None, None, too_large=True)


def is_bulky(content: Content) -> bool:
    """Caches count their entries, so a few such PRs would fill the memory."""
    paths = chain(content.own_paths, (blob.path for commit in content.commits for blob in commit.blobs))
    return sum(map(len, paths)) + CHARACTERS_PER_COMMIT * len(content.commits) > MOST_CACHED_CHARACTERS


async def read_content(git: Git, generation: str, base: str, head: str) -> Content:
    """`generation` keeps the cache from naming a tree that a rebuilt mirror lacks."""
    if is_bulky(content := await _remembered(git, generation, base, head)):
        _remembered.cache_invalidate(git, generation, base, head)
    return content


async def recent_authors(git: Git, base: str, paths: Iterable[str]) -> Counter[str]:
    """How often each name and mailbox, in lower case, lately changed these paths. Either may be a login."""
    output = await git.run("log", "--max-count=100", "--since=1.year", "-z", "--format=%an%x00%al", base, "--", *paths)
    return Counter(name.lower() for name in fields(output))
