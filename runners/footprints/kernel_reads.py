"""Adding to a footprint what the kernel saw opened in the checkout, and no recording Python process opened."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from runners.footprints.diff import list_parent_directories
from runners.footprints.model import EVERYTHING

_BYTECODE = re.compile(r"(.*?)__pycache__/([^/]+?)\.[a-z]+-?\d+[^/]*\.pyc")
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
# Through these git reads any file of its work tree. A submodule's `.git` is a file.
_GIT_CONTENT = re.compile(r"(|.*?/)\.git(/index|/objects/pack)?")
GIT_DIRECTORIES = (".git", ".git/objects/pack")


@dataclass(frozen=True, slots=True)
class KernelReads:
    file_counts: Counter[str] = field(default_factory=Counter)
    directory_counts: Counter[str] = field(default_factory=Counter)
    is_complete: bool = True
    reported_opens: bytes = b""
    """The paths that recording processes opened, each with a final zero byte."""
    links: Mapping[str, str] = field(default_factory=dict)
    """The checkout's symbolic links, each with the path that it resolves to."""


def _iterate_link_records(path: str, links: Mapping[str, str]) -> Iterator[str]:
    """The kernel names the file that was opened, and not the symbolic links that led to it."""
    targets = {path, *list_parent_directories(path)} if links else ()
    yield from (f"r{link}" for link, target in links.items() if target in targets)


def _iterate_file_records(path: str, links: Mapping[str, str]) -> Iterator[str]:
    if bytecode := _BYTECODE.fullmatch(path):
        yield f"m{EVERYTHING}:{bytecode[1]}{bytecode[2]}.py"
    elif "__pycache__/" not in path:
        yield f"r{path}"
        yield from _iterate_link_records(path, links)
        if not _SHARED_LIBRARY.search(path):
            # A reader that works in the checkout may also have tested for files, which the kernel does not report.
            yield f"p{EVERYTHING}"


def iterate_records(reads: KernelReads, *, ran_programs: bool) -> Iterator[str]:
    """Yield trail records for the opens that `reads.reported_opens` does not account for."""
    if not reads.is_complete:
        yield "?it ran a program, and the kernel did not report all reads" if ran_programs else f"r{EVERYTHING}"
    reported = Counter(reads.reported_opens.decode(errors="surrogateescape").split("\0")[:-1])
    files, directories = reads.file_counts - reported, reads.directory_counts - reported
    for path in (*files, *directories):
        if ".git" in path.split("/"):
            if (git := _GIT_CONTENT.fullmatch(path)) and (git[2] or path in files):
                yield f"r{git[1].removesuffix('/')}"
        elif path in files:
            yield from _iterate_file_records(path, reads.links)
        elif posixpath.basename(path) != "__pycache__":
            yield f"l{path}"
            yield from _iterate_link_records(path, reads.links)
