"""Where in the checkout a path leads. Tests patch `os` and `os.path`, so this uses neither."""

from __future__ import annotations

import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LITTER = {"__pycache__", ".pytest_cache", ".git"}
MOST_LINKS = 40


class System:
    """The real system calls. pyfakefs and mocks replace a module's attributes, but not those of a class."""

    fspath, getcwd, readlink, access, getpid = posix.fspath, posix.getcwd, posix.readlink, posix.access, posix.getpid
    open, write, close = posix.open, posix.write, posix.close
    APPEND_FLAGS = posix.O_WRONLY | posix.O_APPEND | posix.O_CREAT


def append_records(file: str, records: list[str]) -> bool:
    """Append `records` to `file` in one write, each with a final zero byte. Return whether that succeeded."""
    try:
        descriptor = System.open(file, System.APPEND_FLAGS, 0o666)
        try:
            System.write(descriptor, "".join(f"{record}\0" for record in records).encode(errors="surrogateescape"))
        finally:
            System.close(descriptor)
    except OSError:
        return False
    return True


class Places:
    def __init__(self, root: str) -> None:
        self._root = self._follow("", root)[0] + "/"
        prefixes = {sys.prefix, sys.base_prefix, sys.exec_prefix, "/proc", "/sys", "/dev"}
        self._reported_finders: set[str] = set()
        # The interpreter's own folder may be inside the checkout, or the checkout inside it.
        self.foreign = tuple(f"{prefix}/" for prefix in prefixes if not self._root.startswith(f"{prefix}/"))

    @staticmethod
    def _follow(real: str, path: str) -> list[str]:
        """The real path, and then each symbolic link on the way to it."""
        ahead, links = path.split("/")[::-1], list[str]()
        while ahead:
            part = ahead.pop()
            if part == "..":
                real = real.rpartition("/")[0]
            elif part not in ("", "."):
                try:
                    target = System.readlink(f"{real}/{part}") if len(links) < MOST_LINKS else ""
                except (OSError, ValueError):
                    target = ""
                if target:
                    links.append(f"{real}/{part}")
                    ahead += target.split("/")[::-1]
                    real = "" if target.startswith("/") else real
                else:
                    real = f"{real}/{part}"
        return [real, *links]

    def _resolve(self, path: Any) -> list[str]:
        try:
            text = System.fspath(path)
            text = text.decode(errors="surrogateescape") if isinstance(text, bytes) else text
            text = text if text.startswith("/") else f"{System.getcwd()}/{text}"
        except (TypeError, OSError):
            return []
        if "\0" in text or (text.startswith(self.foreign) and ".." not in text):
            return []
        root = self._root
        return self._follow(root[:-1], text[len(root) :]) if text.startswith(root) else self._follow("", text)

    def _is_inside(self, path: str) -> bool:
        return f"{path}/".startswith(self._root) and not path.startswith(self.foreign)

    def of(self, path: Any) -> list[str]:
        """From the checkout's root, and empty for a path outside it."""
        inside = (each[len(self._root) :] for each in self._resolve(path) if self._is_inside(each))
        return [each for each in inside if LITTER.isdisjoint(each.split("/")) and not each.endswith(".pyc")]

    def report_open(self, path: Any, open_log: str) -> None:
        """Log that this process is about to open `path`. The runner attributes all other opens to unknown readers."""
        for real_path in self._resolve(path)[:1]:
            if self._is_inside(real_path) and System.access(real_path, 0):
                append_records(open_log, [real_path[len(self._root) :]])

    def report_import_listings(self, open_log: str) -> None:
        """Log the directories that imports listed while no recorder ran, as at the interpreter's start."""
        for directory in sys.path_importer_cache.keys() - self._reported_finders:
            if getattr(sys.path_importer_cache[directory], "_path_mtime", -1) != -1:
                self._reported_finders.add(directory)
                self.report_open(directory, open_log)
