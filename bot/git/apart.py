"""Fetching into a mirror without git seeing most of its refs.

A fetch reads every ref and the commit that it names, which takes a third of a second with 2,500 PRs. So it runs in a
temporary repository that shares the mirror's objects and has only the refs that matter. What it changed is copied back.
"""

import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from bot.git.process import Git, GitError

Refs = Mapping[bytes, bytes]


async def list_refs(git: Git, *prefixes: str) -> Refs:
    words = (await git.run("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)).split()
    return dict(zip(words[::2], words[1::2], strict=True))


async def change_refs(git: Git, before: Refs, after: Refs) -> None:
    deletions = b"".join(b"delete %s\n" % name for name in before.keys() - after.keys())
    updates = b"".join(b"update %s %s\n" % ref for ref in after.items() - before.items())
    # One transaction cannot both delete `a` and create `a/b`.
    if orders := b"".join(b"start\n%scommit\n" % part for part in (deletions, updates) if part):
        await git.run("update-ref", "--stdin", stdin=orders)


@asynccontextmanager
async def apart(mirror: Git, refs: Refs) -> AsyncIterator[Git]:
    objects = mirror.path.absolute() / "objects"
    # `git gc` removes what a crash leaves under this name.
    with tempfile.TemporaryDirectory(prefix="tmp_fetch_", dir=objects) as name:
        path = Path(name)
        (path / "objects").symlink_to("..")
        (path / "refs").mkdir()
        (path / "HEAD").write_text("ref: refs/none\n")
        (path / "config").write_text("[core]\nbare = true\n")
        (path / "packed-refs").write_bytes(b"".join(b"%s %s\n" % (sha, ref) for ref, sha in refs.items()))
        try:
            yield Git(path)
        except GitError as error:
            error.path = error.path and mirror.path
            raise
