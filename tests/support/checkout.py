"""A contributor's checkout, in which `dukou test` runs."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

from click.testing import CliRunner

from bot.cli import main

JOB_PYTHON = os.environ.get("DUKOU_JOB_PYTHON", sys.executable)
"""Set it to try the recorder under another version of Python."""
JOB_VERSION = tuple(
    map(int, subprocess.check_output([JOB_PYTHON, "-S", "-c", "import sys; print(*sys.version_info[:2])"]).split())
)


class Checkout:
    def __init__(self, root, files, python=JOB_PYTHON):
        self.root, self.python = root, python
        self.write(files)
        self.git("init", "-q", "-b", "main")
        self.commit()

    def git(self, *words):
        who = ("-c", "user.name=Lin", "-c", "user.email=lin@example.org", "-c", "protocol.file.allow=always")
        return subprocess.run(["git", *who, *words], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def write(self, files):
        """None deletes a file, and a pair replaces one text in it with another."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, tuple):
                assert content[0] in path.read_text()
                path.write_text(path.read_text().replace(*content))
            else:
                path.write_text(dedent(content))

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "A change")

    @contextlib.contextmanager
    def changed(self, files):
        self.write(files)
        try:
            yield
        finally:
            self.git("checkout", "-q", "--", ".")
            self.git("clean", "-fdq")

    def test(self, *words, folder=".", env=None):
        # The plugins that dukou's own tests use would be most of the cost of each file.
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": None, **(env or {})}
        # The command starts an event loop, and the test may have one.
        with contextlib.chdir(self.root / folder), ThreadPoolExecutor(1) as thread:
            words = ["test", "--python", str(self.python), *words]
            return thread.submit(CliRunner().invoke, main, words, env=env, catch_exceptions=False).result()

    def record(self, *words, **more):
        done = self.test("--all", *words, **more)
        assert done.exit_code == 0, done.output
        return done

    def needs(self, base="HEAD", **more):
        done = self.test("--base", base, "--dry-run", **more)
        assert done.exit_code == 0, done.output
        return set(done.stdout.splitlines())
