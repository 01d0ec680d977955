"""Whether running npu-smi here would take the devices away from every sandbox.

The driver assigns a device to one mount namespace at a time. npu-smi opens every /dev/davinciN, and its namespace then
keeps them until the namespace's first process exits. Processes in the host's mount namespace and privileged processes
are exempt. Each sandbox is a mount namespace of its own, so it would get EBUSY.
"""

import os
from pathlib import Path

from runners.agent.errors import SetupError

# The kernel's fixed inode numbers of its initial namespaces.
INITIAL_PID_NAMESPACE, INITIAL_USER_NAMESPACE = "pid:[4026531836]", "user:[4026531837]"
PF_KTHREAD = 0x00200000
PRIVILEGED_CAPABILITIES = (1 << 38) - 1
"""The driver requires every capability up to CAP_AUDIT_READ, which is number 37."""
MEMORY_CGROUP = Path("/sys/fs/cgroup/memory")

_CONTAINER_FIX = "It runs in a container: run it on the host instead."
_SERVICE_FIX = (
    "Under systemd, remove every option that creates a mount namespace (PrivateTmp, ProtectSystem, ProtectHome, "
    "ReadOnlyPaths and the like) from the unit and its drop-ins, as in deploy/dukou-runner.service. "
    "Otherwise start it from a shell on the host, outside any container or `unshare`."
)


def _read_mounts(process_directory: Path) -> list[list[str]]:
    return [line.split() for line in (process_directory / "mountinfo").read_text(errors="replace").splitlines()]


def _is_initial_namespace(proc: Path, name: str) -> bool:
    """A kernel that was built without a kind of namespace has no link for it, and only the initial one."""
    link = proc / "self" / "ns" / name.partition(":")[0]
    return not link.is_symlink() or str(link.readlink()) == name


def _lists_host_processes(proc: Path) -> bool:
    """Only the initial PID namespace has kernel threads, and the first of them is process 2."""
    if _is_initial_namespace(proc, INITIAL_PID_NAMESPACE):
        return True
    try:
        flags = (proc / "2" / "stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & PF_KTHREAD)


def _shares_mounts_with_init(proc: Path) -> bool:
    """A mount id belongs to one namespace. Any user can read process 1's mountinfo, unlike its ns/mnt link."""
    own_mounts = _read_mounts(proc / "self")
    try:
        init_mounts = _read_mounts(proc / "1")
    except OSError:
        # `hidepid` hides process 1. systemd makes a service's root mount a slave of the host's, which is never one.
        root_tags = (tag for fields in own_mounts if fields[4] == "/" for tag in fields[6 : fields.index("-", 6)])
        return not any(tag.startswith("master:") for tag in root_tags)
    return not {fields[0] for fields in own_mounts}.isdisjoint(fields[0] for fields in init_mounts)


def _is_privileged(proc: Path, memory_cgroup: Path) -> bool:
    status = (proc / "self" / "status").read_text(errors="replace")
    capabilities = int(status.partition("\nCapEff:")[2].split()[0], 16)
    return (
        capabilities & PRIVILEGED_CAPABILITIES == PRIVILEGED_CAPABILITIES
        and _is_initial_namespace(proc, INITIAL_USER_NAMESPACE)
        and not (memory_cgroup.exists() and os.statvfs(memory_cgroup).f_flag & os.ST_RDONLY)
    )


def check_mount_namespace(
    device_directory: Path = Path("/dev"), proc: Path = Path("/proc"), memory_cgroup: Path = MEMORY_CGROUP
) -> None:
    """Raise SetupError if npu-smi would claim the nodes in `device_directory`. It opens none of them."""
    nodes = (node for node in device_directory.glob("davinci[0-9]*") if node.is_char_device())
    if not any(nodes) or _is_privileged(proc, memory_cgroup):
        return
    lists_host_processes = _lists_host_processes(proc)
    if lists_host_processes and _shares_mounts_with_init(proc):
        return
    fix = _SERVICE_FIX if lists_host_processes else _CONTAINER_FIX
    raise SetupError(
        "This process is outside the host's mount namespace, so npu-smi would claim every NPU for that namespace and "
        f"the driver would refuse them to each job's sandbox. {fix} For code that you trust, use --sandbox none."
    )
