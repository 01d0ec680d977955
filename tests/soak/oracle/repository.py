"""What the forge's git repository holds."""

import subprocess
from functools import cache

from tests.soak import project
from tests.soak.witness import KNOWN_DEFECT, get_deterministic_failure


class Repository:
    def __init__(self, path):
        self._path = path
        self._git, self.tree = cache(self._git), cache(self.tree)

    def _git(self, *arguments):
        return subprocess.check_output(["git", f"--git-dir={self._path}", *arguments], text=True)

    def tree(self, commit):
        rows = (line.split() for line in self._git("ls-tree", "-r", commit).splitlines())
        return {path: blob for _, _, blob, path in rows}

    def diff(self, before, after):
        """For each path that differs, its old and its new blob."""
        old, new = self.tree(before), self.tree(after)
        return {path: (old.get(path), new.get(path)) for path in old | new if old.get(path) != new.get(path)}

    def fork_point(self, base, head):
        return self._git("merge-base", base, head).strip()

    def change(self, base, head):
        return self.diff(self.fork_point(base, head), head)

    def drop_present(self, change, commit):
        """Return `change` without the paths whose new content `commit` already has."""
        tree = self.tree(commit)
        return {path: (old, new) for path, (old, new) in change.items() if tree.get(path) != new}

    def blobs_in_commits(self, base, head):
        lines = self._git("log", "--raw", "--no-abbrev", "--no-renames", "--format=", f"{base}..{head}").splitlines()
        return {(fields[5], fields[3]) for fields in map(str.split, lines) if fields}

    def value(self, blob):
        return project.value_in(self._git("cat-file", "blob", blob))

    def inputs(self, tree, unit):
        """What the unit's test sees on this tree."""
        return [self.value(tree[path]) for path in unit.inputs]

    def failing(self, tree):
        """The tests that always fail on this tree, other than as they did on the first commit."""
        failures = {
            unit.test: get_deterministic_failure(unit.test, self.inputs(tree, unit)) for unit in project.ALL_UNITS
        }
        return [test for test, failure in failures.items() if failure not in (None, KNOWN_DEFECT)]
