"""One runner for each device of a host, whatever their users and work folders."""

import socket
from pathlib import Path

from runners.planning import digest


class Claims:
    """A claim is a name among Linux's abstract sockets: it needs no shared folder, and ends with its process.

    Locking the device's node would mean opening it, and the driver would then refuse it to every sandbox.
    """

    def __init__(self) -> None:
        self._held: dict[Path, socket.socket] = {}

    def take(self, node: Path) -> bool:
        if node not in self._held:
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0dukou-{digest(str(node.resolve()))}")
            except OSError:
                claim.close()
                return False
            self._held[node] = claim
        return True

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()
