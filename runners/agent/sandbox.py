"""What a job can see: the arguments for bubblewrap, or nothing at all."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

NOBODY = 65534
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
SETTINGS = ("ld.so.cache", "ld.so.conf", "ld.so.conf.d", "alternatives", "passwd", "group", "hosts", "nsswitch.conf")
SETTINGS_TOO = ("localtime", "os-release", "ascend_install.info", "hccl_rootinfo.json", "hccn.conf")
NETWORK_NAMES = ("protocols", "services")
MOST_LINKS = 40
CPU_TOPOLOGY = "/sys/devices/system/cpu"
"""On aarch64 torch reads it to initialise cpuinfo, with or without a device."""


@dataclass(frozen=True, slots=True)
class Folders:
    code: Path
    scratch: Path
    """Holds the job's home, its temporary files and CANN's logs."""
    kit: Path
    """What the runner brings."""


@dataclass(frozen=True, slots=True)
class Grant:
    """What a lease adds to a sandbox."""

    nodes: Mapping[Path, str] = field(default_factory=dict)
    """Each device node of the host, and its path under the sandbox's /dev."""
    variables: Mapping[str, str] = field(default_factory=dict)
    wide: bool = False
    readable_paths: Sequence[Path] = ()


def _links_to(path: Path) -> Iterator[Path]:
    """The symbolic links that are followed on the way to a path."""
    for _ in range(MOST_LINKS):
        if not (link := next((step for step in (*path.parents[::-1], path) if step.is_symlink()), None)):
            return
        yield link.parent.resolve() / link.name
        path = link.parent / link.readlink() / path.relative_to(link)


def _showing(system: Iterable[Path], chosen: Sequence[Path]) -> Iterator[str]:
    """Links stay links: a venv finds its Python, and that finds its library, by following them."""
    bound = {*system, *(path.resolve() for path in chosen)}
    for path in sorted(bound.union(*map(_links_to, chosen))):
        if path.exists() and bound.isdisjoint(path.parents):
            yield from (word for parent in path.parents[-2::-1] for word in ("--dir", str(parent)))
            yield from ("--ro-bind", str(path)) if path in bound else ("--symlink", str(path.readlink()))
            yield str(path)


class Sandbox:
    """No isolation: the job runs as the runner's user, and sees all that it does."""

    isolates = False
    shares_network = True
    user: int | None = None

    def inside(self, folders: Folders) -> Folders:
        return folders

    def temporary(self, folders: Folders) -> Path:
        return (folders.scratch / "tmp").resolve()

    def prefix(self, folders: Folders, readable: Iterable[Path], grant: Grant) -> list[str]:
        return []


class Bubblewrap(Sandbox):
    isolates = True

    def __init__(self, mounts: Sequence[Path] = (), *, host_network: bool = False) -> None:
        self._mounts, self.shares_network = mounts, host_network
        # A user namespace would leave root's job the owner of root's files, and outside the devices' group.
        self.user = NOBODY if os.geteuid() == 0 else None

    def inside(self, folders: Folders) -> Folders:
        # pypto turns its SoC filter off if a test's path contains "ut".
        return Folders(Path("/job/code"), Path("/job/scratch"), Path("/job/kit"))

    def temporary(self, folders: Folders) -> Path:
        return Path("/tmp")

    def _namespaces(self, grant: Grant) -> list[str]:
        words = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"]
        words += [] if self.shares_network and grant.wide else ["--unshare-net"]
        # The keeper uses these two to become nobody, and loses them by doing so.
        return words + (["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"] if self.user else ["--unshare-user"])

    def prefix(self, folders: Folders, readable: Iterable[Path], grant: Grant) -> list[str]:
        inside = self.inside(folders)
        words = ["bwrap", *self._namespaces(grant), "--clearenv", "--die-with-parent", "--new-session", "--as-pid-1"]
        words += ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]
        words += ["--bind", str(folders.scratch / "tmp"), "/tmp"]
        words += ["--dir", "/var", "--bind", str(folders.scratch / "tmp"), "/var/tmp"]
        system = [*SYSTEM, CPU_TOPOLOGY, *(f"/etc/{name}" for name in (*SETTINGS, *SETTINGS_TOO, *NETWORK_NAMES))]
        words += _showing(map(Path, system), [*readable, *self._mounts, *grant.readable_paths])
        for node, name in grant.nodes.items():
            target = Path("/dev", name)
            words += ["--dir", str(target.parent), "--dev-bind-try", str(node), str(target)]
        words += ["--dir", "/job", "--ro-bind", str(folders.kit), str(inside.kit)]
        words += ["--bind", str(folders.code), str(inside.code), "--bind", str(folders.scratch), str(inside.scratch)]
        return [*words, "--remount-ro", "/", "--remount-ro", "/dev", "--chdir", "/"]
