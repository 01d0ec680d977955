"""What `dukou test` keeps between runs, in the checkout's git folder."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.errors import UserError
from bot.local.worktree import Files
from runners.planning import digest

_TABLES = """
pragma synchronous = off;
create table if not exists runs (setup, test, settled, tree, footprint, seconds, primary key (setup, test, settled));
create table if not exists trees (id primary key, files);
create table if not exists sources (tree, entry, content, primary key (entry, tree));
create table if not exists notes (name primary key, value);
"""


@dataclass(frozen=True, slots=True)
class Run:
    test: str
    settled: bool
    """It held for the base when last looked at. It is kept beside the latest run, whose change may yet be undone."""
    tree: str
    footprint: str
    seconds: float


class Store:
    def __init__(self, database: sqlite3.Connection, setup: str) -> None:
        """`setup` stands for the installed libraries and the rules: what ran under others does not count."""
        self._database, self._setup = database, setup

    def runs(self) -> list[Run]:
        query = "select test, settled, tree, footprint, seconds from runs where setup = ?"
        return [Run(json.loads(test), *rest) for test, *rest in self._database.execute(query, [self._setup])]

    def keep(self, runs: Iterable[Run]) -> None:
        rows = [(self._setup, json.dumps(r.test), r.settled, r.tree, r.footprint, r.seconds) for r in runs]
        self._database.executemany("insert or replace into runs values (?, ?, ?, ?, ?, ?)", rows)

    def forget(self, tests: Iterable[str], *, settled: bool) -> None:
        rows = [(self._setup, json.dumps(test), settled) for test in tests]
        self._database.executemany("delete from runs where setup = ? and test = ? and settled = ?", rows)

    def keep_tree(self, files: Files, sources: Mapping[str, bytes]) -> str:
        """`sources` are the contents, by entry, that git has no copy of."""
        tree = digest(files)
        if not self._database.execute("select 1 from trees where id = ?", [tree]).fetchone():
            self._database.execute(
                "insert or replace into trees values (?, ?)", [tree, zlib.compress(json.dumps(files).encode(), 1)]
            )
            rows = [(tree, entry, content) for entry, content in sources.items()]
            self._database.executemany("insert or replace into sources values (?, ?, ?)", rows)
        return tree

    def tree(self, tree: str) -> Files:
        row = self._database.execute("select files from trees where id = ?", [tree]).fetchone()
        return dict(json.loads(zlib.decompress(row[0]))) if row else {}

    def source(self, entry: str) -> bytes | None:
        row = self._database.execute("select content from sources where entry = ?", [entry]).fetchone()
        return bytes(row[0]) if row else None

    def note(self, name: str, *, shared: bool = False) -> Any:
        key = name if shared else f"{self._setup} {name}"
        row = self._database.execute("select value from notes where name = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def set_note(self, name: str, value: object, *, shared: bool = False) -> None:
        key = name if shared else f"{self._setup} {name}"
        self._database.execute("insert or replace into notes values (?, ?)", [key, json.dumps(value)])

    def sweep(self) -> None:
        self._database.execute("delete from trees where id not in (select tree from runs)")
        self._database.execute("delete from sources where tree not in (select id from trees)")

    def commit(self) -> None:
        self._database.commit()


@contextmanager
def open_store(folder: Path, setup: str) -> Iterator[Store]:
    path = folder / "footprints-1.sqlite"
    try:
        path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.executescript(_TABLES)
            yield Store(database, setup)
            database.commit()
    except (sqlite3.DatabaseError, PermissionError) as error:
        raise UserError(f"Cannot keep footprints in {path}: {error}. Delete it, or make its folder writable.") from None
