"""The device nodes and files of the Ascend driver that a sandbox needs besides its leased /dev/davinciN."""

import re
from contextlib import suppress
from pathlib import Path

SHARED_NODES = ("davinci_manager", "devmm_svm", "hisi_hdc", "uburma", "ummu", "dvpp_cmdlist")
# These names are generic, and could belong to another driver on a host with other chips.
NODES_OF_310B = (
    *("svm0", "ts_aisle", "upgrade", "sys", "log_drv"),
    *("vdec", "venc", "vpc", "pngd", "acodec", "ai", "ao", "vo", "hdmi"),
)
DRIVER_PATHS = (
    *("/sys", "/var/queue_schedule", "/usr/local/dcmi"),
    *("/var/slogd", "/var/dmp_daemon", "/etc/hdcBasic.cfg", "/etc/sys_version.conf"),
)
INSTALL_RECORD = Path("/etc/ascend_install.info")


def find_shared_nodes(device_directory: Path, soc: str) -> dict[Path, str]:
    """Map each node that exists to its path under the sandbox's /dev.

    A directory, such as `uburma`, contributes its entries: they have groups of their own, which the job must join.
    """
    nodes = {}
    for name in (*SHARED_NODES, *(NODES_OF_310B if soc == "310B" else ())):
        path = device_directory / name
        for node in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if node.exists() and not node.is_dir():
                nodes[node] = str(node.relative_to(device_directory))
    # 310B's driver has a separate management node for processes in other mount namespaces.
    if soc == "310B" and (container_manager := device_directory / "davinci_manager_docker").exists():
        nodes.pop(device_directory / "davinci_manager", None)
        nodes[container_manager] = "davinci_manager"
    return nodes


def list_driver_paths(install_record: Path = INSTALL_RECORD) -> list[Path]:
    """The paths that a job with a device may read, if they exist."""
    install_path = "/usr/local/Ascend"
    with suppress(OSError):
        if found := re.search(r"(?m)^Driver_Install_Path_Param=(/.*\S)", install_record.read_text(errors="replace")):
            install_path = found[1]
    return [*map(Path, DRIVER_PATHS), Path(install_path, "driver")]
