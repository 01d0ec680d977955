"""What a commit is to hold, and how to say so to `git fast-import`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Executable:
    text: str


@dataclass(frozen=True, slots=True)
class Symlink:
    target: str


@dataclass(frozen=True, slots=True)
class Submodule:
    sha: str


Content = str | bytes | Executable | Symlink | Submodule | None
Files = Mapping[str, Content]


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    email: str
    at: int

    @classmethod
    def of(cls, login: str, at: float, email: str | None = None) -> Person:
        return cls(login, email_of(login) if email is None else email, int(at))


@dataclass(frozen=True, slots=True)
class Change:
    """One commit. A path that maps to None is deleted. The author is `by`, or else whoever pushes it."""

    files: Files
    email: str | None = None
    message: str | None = None
    committer_email: str | None = None
    by: str | None = None
    date: datetime | float | None = None

    def for_import(self, pusher: str, now: float, parent: str | None) -> bytes:
        """The part of a `commit` command that follows its mark."""
        at = self.date.timestamp() if isinstance(self.date, datetime) else now if self.date is None else self.date
        author = Person.of(self.by or pusher, at, self.email)
        committer_email = author.email if self.committer_email is None else self.committer_email
        people = (
            f"author {author.name} <{author.email}> {author.at} +0800\n"
            f"committer {author.name} <{committer_email}> {author.at} +0800\n"
        )
        message = (self.message or summary_of(self.files)).removesuffix("\n") + "\n"
        # Deletions go first, so that one commit can turn a file into a folder.
        files = sorted(self.files.items(), key=lambda item: item[1] is not None)
        start = f"from {parent}\n" if parent else ""
        return people.encode() + _data(message) + start.encode() + b"".join(_file(*item) for item in files)


def email_of(login: str) -> str:
    return f"{login}@example.com"


def summary_of(files: Files) -> str:
    return f"Update {next(iter(files))!a}".replace("'", "") if files else "Change nothing"


def _data(content: str | bytes) -> bytes:
    raw = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s\n" % (len(raw), raw)


def _file(path: str, content: Content) -> bytes:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    quoted = f'"{escaped}"\n'.encode(errors="surrogateescape")
    match content:
        case None:
            return b"D " + quoted
        case Submodule(sha):
            return b"M 160000 %s " % sha.encode() + quoted
        case Executable(text):
            return b"M 100755 inline " + quoted + _data(text)
        case Symlink(target):
            return b"M 120000 inline " + quoted + _data(target)
        case _:
            return b"M 100644 inline " + quoted + _data(content)
