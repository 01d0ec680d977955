"""The first process of a job. It drops privileges, starts the command, and ends whatever the command leaves behind.

    keeper.py USER GROUPS FILE_BYTES THREADS FOLDER NAME=VALUE... -- COMMAND...

The command is also ended when standard input closes, which happens however the runner dies. The job's variables come as
arguments because some of them would load the PR's code into this process while it is still privileged.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes longer to import than all the rest
import _thread
import os
import resource
import sys
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36
IN_SANDBOX = os.getpid() == 1
# In a sandbox the keeper is process 1: it adopts orphans anyway, and the kernel ends all others with it.
ADOPTS_ORPHANS = sys.platform == "linux" and not IN_SANDBOX


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (most, most))


def _become(file_bytes: int, threads: int, folder: str, variables: list[str], command: list[str]) -> None:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_FSIZE, file_bytes)
    if IN_SANDBOX:
        _limit(resource.RLIMIT_NPROC, threads)
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    os.chdir(folder)
    inherited = {} if IN_SANDBOX else dict(os.environ)
    os.execvpe(command[0], command, inherited | dict(variable.split("=", 1) for variable in variables))


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(leader, _signal.SIGKILL)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, _signal.SIGKILL)


def _kill_when_told(child: int) -> None:
    os.read(0, 1)
    _kill_group(child)


def _end_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (pathlib is slow to import)
                with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(pid), _signal.SIGKILL)


def adopt_orphans() -> None:
    if ADOPTS_ORPHANS:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def outlive(child: int) -> int:
    """Wait for a child, end all that it leaves behind, and return its exit code as a shell would."""
    while (ended := os.wait())[0] != child:
        pass
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, _signal.SIGKILL)
    if ADOPTS_ORPHANS:
        _end_orphans()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def main() -> int:
    user, groups, file_bytes, threads, folder, *rest = sys.argv[1:]
    if user:
        # The pipe is root's, so the job could not open /dev/stdout.
        os.fchmod(1, 0o666)
        os.setgroups([int(group) for group in groups.split()])
        os.setgid(int(user))
        os.setuid(int(user))
    adopt_orphans()
    if not (child := os.fork()):
        try:
            _become(int(file_bytes), int(threads), folder, rest[: rest.index("--")], rest[rest.index("--") + 1 :])
        except OSError as error:
            os.write(2, f"dukou could not start the command: {error}\n".encode())
        os._exit(127)
    _thread.start_new_thread(_kill_when_told, (child,))
    return outlive(child)


if __name__ == "__main__":
    os._exit(main())
