"""What is installed on the runners' hosts. One of them always lacks the package that some tests import."""

import shutil
import sys
from dataclasses import replace

from runners.agent.environments import Environment
from tests.soak.witness import PACKAGE


class Hosts:
    def __init__(self, directory, names, random):
        self.site_directories = {name: directory / name for name in names}
        self._random, self._version, self._deficient_name = random, 1, random.choice(names)
        for name, site_directory in self.site_directories.items():
            site_directory.mkdir(parents=True)
            if name != self._deficient_name:
                self._install_package(name)

    def _get_metadata_directory(self, name):
        return self.site_directories[name] / f"{PACKAGE}-{self._version}.0.dist-info"

    def _install_package(self, name):
        (self.site_directories[name] / f"{PACKAGE}.py").touch()
        self._get_metadata_directory(name).mkdir()

    def _list_complete_hosts(self):
        return [name for name in self.site_directories if name != self._deficient_name]

    async def move_missing_package(self):
        """Install the package on the host that lacks it, and remove it from another."""
        name = self._random.choice(self._list_complete_hosts())
        self._install_package(self._deficient_name)
        shutil.rmtree(self._get_metadata_directory(name))
        (self.site_directories[name] / f"{PACKAGE}.py").unlink()
        self._deficient_name = name

    async def upgrade_package(self):
        """Afterwards no runner has the fingerprint under which the package's tests last passed."""
        old_directories = {name: self._get_metadata_directory(name) for name in self._list_complete_hosts()}
        self._version += 1
        for name, old_directory in old_directories.items():
            old_directory.rename(self._get_metadata_directory(name))

    async def has_fingerprint(self, prefix):
        common = await Environment.load(sys.executable)
        environments = (
            replace(common, import_path=(*common.import_path, str(site_directory)))
            for site_directory in self.site_directories.values()
        )
        return any(environment.platform().fingerprint.startswith(prefix) for environment in environments)
