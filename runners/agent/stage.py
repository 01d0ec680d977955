"""Where a job's test files run, one after another: a checkout, a scratch folder and a warm parent."""

import os
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Self

from runners.agent.errors import BadRules
from runners.agent.file_monitor import FileMonitor
from runners.agent.host import Host
from runners.agent.launcher import Launch
from runners.agent.sandbox import Folders
from runners.agent.warm import WarmParent
from runners.agent.workspaces import Fetch, Workspace
from runners.protocol import Job, Order

HCCL_WAITS = {"HCCL_CONNECT_TIMEOUT": "120", "HCCL_EXEC_TIMEOUT": "600"}


def launch_for(host: Host, job: Job, order: Order, folders: Folders) -> Launch:
    recipe = order.recipe
    variables = {name: host.launcher.fill(value, folders, order.task.cards) for name, value in recipe.env.items()}
    grant = host.devices.grant(job.soc, job.slots)
    # By default a dead rank looks like half an hour's hang.
    variables = (HCCL_WAITS if grant.wide else {}) | variables
    if recipe.command or recipe.style == "script":
        # Under pytest only the test's own process gets both, since the variables would change its subprocesses.
        variables = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"} | variables
    return Launch(
        (), host.environments[job.environment], folders, grant, recipe.timeout, cwd=recipe.cwd, variables=variables
    )


@dataclass(frozen=True, slots=True)
class Scene:
    workspace: Workspace
    folders: Folders
    parent: WarmParent
    monitor: FileMonitor
    suits: object


class Stage:
    def __init__(self, host: Host, job: Job, fetch: Fetch) -> None:
        self._host, self._job, self._fetch = host, job, fetch
        self._stack = AsyncExitStack()
        self._scene: Scene | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.clear()

    async def clear(self) -> None:
        """End the parent. A driver gives a device to no other sandbox while a process of this one lives."""
        self._scene = None
        await self._stack.aclose()

    async def set_for(self, order: Order) -> Scene:
        """The checkout is as it came, whatever the last file did to it."""
        host, recipe, scene = self._host, order.recipe, self._scene
        suits = (recipe.cwd, recipe.env, recipe.style, order.task.cards)
        if scene and scene.suits == suits and scene.parent.alive and await scene.workspace.reset():
            return scene
        await self.clear()
        workspace = await self._stack.enter_async_context(host.workspaces.clean(self._job.workspace, self._fetch))
        if not os.path.lexists(workspace.root / recipe.cwd):
            raise BadRules(f"There is no folder {recipe.cwd!r}, which the rules give as `cwd`.")
        folders = Folders(workspace.root, self._stack.enter_context(host.seat.scratch()), host.seat.kit)
        monitor = await self._stack.enter_async_context(workspace.open_monitor())
        launch = replace(launch_for(host, self._job, order, folders), on_scan=monitor.expect_directory_open)
        parent = WarmParent(host.launcher, launch)
        self._stack.push_async_callback(parent.close)
        self._scene = Scene(workspace, folders, parent, monitor, suits)
        return self._scene
