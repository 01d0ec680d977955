"""The test service behind real HTTP, with a git repository and runner processes, and no forge."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import aiohttp
from aiohttp import web

from bot.git.process import Git, Remote, environment
from bot.testing.service import Candidate, TestService
from handlers.texts.report import render_report
from runners.settings import TestSettings
from tests.support.world import until

TOKEN = "runner-secret"
PASSING = "def test_ok():\n    pass\n"


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "--bare", "--quiet", "--initial-branch=main")

    def git(self, *args, stdin=None):
        command = ["git", f"--git-dir={self.folder}", *args]
        done = subprocess.run(command, input=stdin, env=environment(), capture_output=True, check=True)
        return done.stdout.decode().strip()

    def commit(self, files, parent=None, ref="refs/scratch"):
        """A value is a file's text, None to delete it, or a pair of git's mode and a pin or a link's target."""
        script = f"commit {ref}\ncommitter A <a@example.org> 0 +0000\ndata 0\n" + (f"from {parent}\n" if parent else "")
        for path, content in files.items():
            mode, text = content if isinstance(content, tuple) else ("100644", content and textwrap.dedent(content))
            if content is None:
                script += f"D {path}\n"
            elif mode == "160000":
                script += f"M {mode} {text} {path}\n"
            else:
                script += f"M {mode} inline {path}\ndata {len(text.encode())}\n{text}\n"
        self.git("fast-import", "--quiet", "--force", stdin=os.fsencode(script))
        return self.git("rev-parse", ref)


class RunnerProcess:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text()

    async def ready(self):
        await until(lambda: "runner ready" in self.output or self.process.returncode is not None)
        assert self.process.returncode is None, self.output
        return self

    async def end(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            self.process.send_signal(number)
        return await self.process.wait()


async def spawn_runner(folder, url, token, *args, env=None):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "output").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "runner", "--server", url, "--work-dir", folder / "work"),
            *("--name", folder.name, *map(str, args)),
            env={**os.environ, "DUKOU_RUNNER_TOKEN": token, **(env or {})},
            cwd=Path(__file__).parents[2],
            stdout=log,
            stderr=log,
        )
    return RunnerProcess(process, folder / "output")


class Lab:
    def __init__(self, folder, redis):
        self.folder, self.redis = folder, redis
        self.repository = Repository(folder / "mirror.git")
        self.served = folder / "served"
        self.served.mkdir()
        self.base, self.woken, self.fetched, self.runners, self.port = None, [], [], [], 0
        self.default_settings = {"socs": ["cpu"]}
        self.lease_seconds, self.max_cache_bytes = 30, 1 << 40

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def replica(self):
        async def wake(subject):
            self.woken.append(subject)

        async def remote_for(url):
            assert url.startswith(self.url)
            self.fetched.append(url)
            return Remote(url)

        return TestService(
            self.redis,
            self.folder / "data",
            runner_token=lambda: TOKEN,
            public_url=lambda: self.url,
            max_cache_bytes=lambda: self.max_cache_bytes,
            wake=wake,
            remote_for=remote_for,
            mirror_of=lambda _: Git(self.repository.folder),
            lease_seconds=self.lease_seconds,
        )

    async def start_bot(self):
        self.service, app = self.replica(), web.Application()
        app.add_routes([*self.service.routes(), web.static("/git", self.served)])
        self._web = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._web.setup()
        await web.TCPSite(self._web, "127.0.0.1", self.port).start()
        self.port = self._web.addresses[0][1]
        self._house = asyncio.create_task(self.service.keep_house())

    async def stop_bot(self):
        self._house.cancel()
        await asyncio.gather(self._house, return_exceptions=True)
        await self._web.cleanup()

    async def restart_bot(self, lease_seconds=30):
        await self.stop_bot()
        self.lease_seconds = lease_seconds
        await self.start_bot()

    async def __aenter__(self):
        await self.start_bot()
        self.http = aiohttp.ClientSession()
        return self

    async def __aexit__(self, *_):
        for runner in self.runners:
            await runner.end()
        await self.http.close()
        await self.stop_bot()

    async def spawn(self, name, *args, env=None, token=TOKEN):
        self.runners.append(await spawn_runner(self.folder / name, self.url, token, *args, env=env))
        return self.runners[-1]

    async def cpu_runner(self, *args, name="cpu-1", slots=2, sandbox="none", env=None, plugins=False):
        args += () if plugins else ("--set-env", Path(__file__).with_name("no_plugins.sh"))
        return await (await self.spawn(name, "--cpu-slots", slots, "--sandbox", sandbox, *args, env=env)).ready()

    def target(self, files):
        self.base = self.repository.commit(files, self.base, "refs/heads/main")

    def candidate(self, files, /, subject="pr-1", author="lin", branch="", **settings):
        if self.base is None:
            self.target({"README.md": "A project.\n"})
        commit = self.repository.commit(files, self.base)
        return Candidate(
            subject=subject,
            repo="forge/org/project",
            git=Git(self.repository.folder),
            remote_url=f"{self.url}/git/project.git",
            author=author,
            base=self.base,
            branch=branch,
            commit=commit,
            tree=self.repository.git("rev-parse", f"{commit}^{{tree}}"),
            settings=TestSettings(**self.default_settings | settings),
        )

    async def start(self, files, /, *, in_queue=False, extra=(), **more):
        return await self.service.start(self.candidate(files, **more), in_queue=in_queue, extra=extra)

    async def report(self, run, when=lambda report: not report.state.going):
        last = None

        async def ready():
            nonlocal last
            last = await self.service.report(run)
            return when(last) and last

        return await until(
            ready, what=lambda: "\n".join([render_report(last, "en"), *(r.output for r in self.runners)])
        )

    async def run(self, files, /, **more):
        return await self.report(await self.start(files, **more))

    async def read(self, url):
        async with self.http.get(url) as response:
            return await response.text()

    async def printed(self, run, words):
        """Wait until a running job of the run has printed the words, and return its log."""
        url = (await self.service.report(run)).logs_url

        async def log():
            running = [line.split()[0] for line in (await self.read(url)).splitlines() if " running " in line]
            return next((text for text in [await self.read(url + name) for name in running] if words in text), None)

        return await until(log, what=lambda: f"a job to print {words!r}")


def blames(report):
    return {name: cause.blame for cause in report.causes for name in cause.names}


def text(report):
    return render_report(report, "en")
