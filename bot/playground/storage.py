"""A bare repository, worked with plumbing alone."""

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.git.attributes import use_attributes
from bot.git.process import Git, environment
from bot.playground.changes import Person
from bot.playground.events import Refused

CONFIG = """\
[core]
    bare = true
    fsync = none
    compression = 0
[uploadpack]
    allowAnySHA1InWant = true
    allowFilter = true
[receive]
    autogc = false
    hideRefs = refs/pull
    hideRefs = refs/merge-requests
"""
COMMIT_FIELDS = ("%H", "%T", "%P", "%an", "%ae", "%at", "%cn", "%ce", "%ct", "%B")


@dataclass(frozen=True, slots=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: Person
    committer: Person
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


@dataclass(frozen=True, slots=True)
class Size:
    commits: int
    changed_files: int
    additions: int
    deletions: int


class Storage:
    def __init__(self, path: Path, default_branch: str) -> None:
        for folder in ("objects", "refs"):
            (path / folder).mkdir(parents=True)
        (path / "HEAD").write_text(f"ref: refs/heads/{default_branch}\n")
        (path / "config").write_text(CONFIG)
        self.git = Git(path)
        self._commits: dict[str, Commit] = {}
        self._merged_trees: dict[tuple[str, str], str | None] = {}
        self._sizes: dict[tuple[str, str], Size] = {}

    async def import_commits(self, commits: Sequence[bytes]) -> str:
        """Write a chain of commits, on no ref, and return the last."""
        printed = await self.git.run("fast-import", "--quiet", stdin=_import_stream(commits))
        return printed.split()[-1].decode()

    def import_commits_blocking(self, commits: Sequence[bytes]) -> list[str]:
        command = ["git", f"--git-dir={self.git.path}", "fast-import", "--quiet", "--depth=0"]
        # Without this, glibc hands zlib's buffers back to the kernel after every object.
        env = environment() | {"MALLOC_TRIM_THRESHOLD_": str(2**26)}
        done = subprocess.run(command, input=_import_stream(commits), env=env, capture_output=True, check=True)
        return done.stdout.decode().split()

    def add_packed_refs(self, refs: Mapping[str, str]) -> None:
        """Git would first write each of these thousands of refs to a file of its own."""
        packed = self.git.path / "packed-refs"
        lines = packed.read_text().splitlines() if packed.exists() else []
        merged = {line[41:]: line[:40] for line in lines if line[0] not in "#^"} | dict(refs)
        draft = packed.with_suffix(".draft")
        draft.write_text("# pack-refs with: sorted \n" + "".join(f"{merged[ref]} {ref}\n" for ref in sorted(merged)))
        draft.replace(packed)

    async def set_ref(self, ref: str, sha: str) -> None:
        await self.git.run("update-ref", ref, sha)

    async def branches(self) -> dict[str, str]:
        listed = await self.git.text("for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
        return {line[41:]: line[:40] for line in listed.splitlines()}

    async def read(self, revision: str, path: str) -> str | None:
        reply = await self.git.run("cat-file", "--batch", "-z", stdin=f"{revision}:{path}\0".encode())
        header, _, content = reply.partition(b"\n")
        return content[:-1].decode(errors="replace") if re.fullmatch(rb"\w+ blob \d+", header) else None

    async def log(self, *revisions: str) -> list[Commit]:
        """Oldest first."""
        layout = "--format=" + "%x00".join(COMMIT_FIELDS)
        printed = await self.git.run("log", "-z", "--reverse", "--topo-order", layout, *revisions, "--")
        fields = printed.decode(errors="replace").split("\0")[:-1]
        commits = [_commit(fields[at : at + len(COMMIT_FIELDS)]) for at in range(0, len(fields), len(COMMIT_FIELDS))]
        self._commits |= {commit.sha: commit for commit in commits}
        return commits

    async def commit(self, revision: str) -> Commit:
        return self._commits.get(revision) or (await self.log("-1", revision))[0]

    async def changed_paths(self, sha: str) -> dict[str, list[str]]:
        options = ("-r", "-z", "--root", "--no-commit-id", "--name-status", "--diff-merges=first-parent")
        fields = (await self.git.text("diff-tree", *options, sha)).split("\0")
        changes = list(zip(fields[::2], fields[1::2], strict=False))
        kinds = {"added": "A", "removed": "D", "modified": "MT"}
        return {kind: [path for status, path in changes if status in letters] for kind, letters in kinds.items()}

    async def size(self, base: str, head: str) -> Size:
        if (base, head) not in self._sizes:
            commits = await self.git.text("rev-list", "--count", f"{base}..{head}")
            stat = (await self.git.run("diff", "--shortstat", f"{base}...{head}", ok=(0, 128))).decode()
            counts = {word: int(count) for count, word in re.findall(r"(\d+) (file|insertion|deletion)", stat)}
            numbers = (counts.get(word, 0) for word in ("file", "insertion", "deletion"))
            self._sizes[base, head] = Size(int(commits), *numbers)
        return self._sizes[base, head]

    async def merged_tree(self, base: str, head: str) -> str | None:
        """None if the two conflict."""
        if (base, head) not in self._merged_trees:
            options = ("--write-tree", "--name-only", "--allow-unrelated-histories")
            async with use_attributes(self.git, base) as git:
                tree, *conflicts = (await git.run("merge-tree", *options, base, head, ok=(0, 1))).splitlines()
            self._merged_trees[base, head] = None if conflicts else tree.decode()
        return self._merged_trees[base, head]

    async def clean_merge(self, base: str, head: str) -> str:
        if not (tree := await self.merged_tree(base, head)):
            raise Refused(405, "The pull request conflicts with its target branch.")
        return tree

    async def commit_tree(
        self, tree: str, parents: Iterable[str], message: str, author: Person, committer: Person
    ) -> str:
        env = {
            f"GIT_{role}_{part}": value
            for role, person in (("AUTHOR", author), ("COMMITTER", committer))
            for part, value in (("NAME", person.name), ("EMAIL", person.email), ("DATE", f"@{person.at} +0800"))
        }
        options = [word for parent in parents for word in ("-p", parent)]
        text = message.rstrip("\n") + "\n"
        return (await self.git.run("commit-tree", tree, *options, stdin=text.encode(), env=env)).decode().strip()

    async def rebase(self, head: str, onto: str, committer: Person) -> str:
        tip, tree = onto, (await self.commit(onto)).tree
        for commit in await self.log("--no-merges", f"{onto}..{head}"):
            if commit.parents == (tip,):
                tip, tree = commit.sha, commit.tree
                continue
            # Git 2.39 cannot be told a merge base. A stand-in with the commit's own parent makes that the base.
            stand_in = await self.commit_tree(tree, commit.parents, "stand-in", committer, committer)
            picked = await self.clean_merge(stand_in, commit.sha)
            if picked != tree:
                tip, tree = await self.commit_tree(picked, [tip], commit.message, commit.author, committer), picked
        return tip


def _import_stream(commits: Sequence[bytes]) -> bytes:
    commands = (
        b"commit refs/scratch\nmark :%d\n%s\nget-mark :%d\n" % (mark, commit, mark)
        for mark, commit in enumerate(commits, 1)
    )
    return b"".join(commands) + b"reset refs/scratch\n"


def _commit(fields: Sequence[str]) -> Commit:
    sha, tree, parents, author, author_email, authored, committer, committer_email, committed, message = fields
    people = Person(author, author_email, int(authored)), Person(committer, committer_email, int(committed))
    return Commit(sha, tree, tuple(parents.split()), *people, message)
