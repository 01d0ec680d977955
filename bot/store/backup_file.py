"""A backup on disk: gzipped JSON Lines. A header, a line for each key, and the SHA-256 of those lines."""

import gzip
import hashlib
import json
import os
import tempfile
import zlib
from pathlib import Path

from bot.errors import UserError
from bot.store.backup import Backup, checked_backup
from bot.store.fitness import known_format

OPENING = b'{"dukou_backup": '
LONGEST_HEADER = 1000


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def write_backup(backup: Backup, path: Path) -> None:
    """The file appears only once it is whole and on disk, and only its owner may read it."""
    header, checksum = {"dukou_backup": backup.format, "taken_at": backup.taken_at}, hashlib.sha256()
    try:
        with tempfile.TemporaryDirectory(prefix=".dukou-", dir=path.parent) as folder:
            (draft := Path(folder) / "draft").touch(mode=0o600)
            with draft.open("wb") as file:
                with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as packed:
                    for line in map(_line, [header, *backup.items]):
                        checksum.update(line)
                        packed.write(line)
                    packed.write(_line(checksum.hexdigest()))
                file.flush()
                os.fsync(file)
            draft.rename(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _require_whole(packed: gzip.GzipFile, path: Path) -> None:
    """Piece by piece, since a damaged file can unpack to any size."""
    unhashed, checksum = packed.readline(LONGEST_HEADER), hashlib.sha256()
    if not unhashed.startswith(OPENING):
        raise ValueError("no header")
    known_format(str(json.loads(unhashed)["dukou_backup"]), str(path))
    last_line = len(_line(checksum.hexdigest()))
    while piece := packed.read(1 << 20):
        unhashed += piece
        checksum.update(unhashed[:-last_line])
        unhashed = unhashed[-last_line:]
    if unhashed != _line(checksum.hexdigest()):
        raise ValueError("wrong checksum")


def _read(path: Path) -> Backup:
    with gzip.open(path) as packed:
        _require_whole(packed, path)
        packed.seek(0)
        header, *items, _ = map(json.loads, packed)
    return checked_backup(header["dukou_backup"], header.get("taken_at"), items)


def read_backup(path: Path) -> Backup:
    try:
        return _read(path)
    except gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError:
        raise UserError(f"{path} is damaged, or is not a file that `dukou backup` wrote. Use another backup.") from None
    except MemoryError:
        raise UserError(f"{path} does not fit in memory. Restore it where there is more.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
