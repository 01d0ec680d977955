"""A real Gitea on loopback, and the verbs that people use on it.

    async with running_gitea(folder) as gitea:
        await gitea.create_users("bot", "lin", "wei")
        repo = await gitea.create_repo("acme/ops", {"README.md": "hi"}, admins=["bot"])
        pull = await gitea.open_pull(repo, by="lin", files={"ops.py": "..."})  # from lin's fork
        await pull.comment("/lgtm", by="wei")

`gitea.settings("bot", webhook_secret=...)` is the bot's entry under `forges`.
"""

import asyncio
import base64
import itertools
import json
import os
import secrets
import shutil
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from bot.programs import from_conda_forge
from tests.support.world import until

ADMIN = "operator"
SETTINGS = """
RUN_MODE = prod
WORK_PATH = {folder}
; Containers and CI run as root.
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[api]
MAX_RESPONSE_ITEMS = {page_size}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[openid]
ENABLE_OPENID_SIGNIN = false
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
[mirror]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[log]
LEVEL = Warn
"""


async def gitea_program():
    if found := shutil.which("gitea"):
        return Path(found)
    installed = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dukou/gitea/.installed"
    if not installed.exists() and not os.environ.get("DUKOU_FAIL_ON_SKIP"):
        pytest.skip("needs Gitea: put `gitea` on PATH, or set DUKOU_FAIL_ON_SKIP=1 to install it from conda-forge")
    return await from_conda_forge("gitea") / "gitea"


class GiteaServer:
    def __init__(self, url, session, password):
        self.url, self._session, self._password = url, session, password
        self.tokens = {}
        self._forks, self._branches = {}, itertools.count(1)

    def settings(self, login, **more):
        return {"kind": "gitea", "web_url": self.url, "token": self.tokens[login], **more}

    async def api(self, method, path, body=None, *, by=ADMIN):
        basic = base64.b64encode(f"{by}:{self._password}".encode()).decode()
        headers = {"Authorization": f"token {self.tokens[by]}" if by in self.tokens else f"Basic {basic}"}
        async with self._session.request(method, f"{self.url}/api/v1{path}", json=body, headers=headers) as reply:
            assert reply.ok, f"{method} {path}: {reply.status} {await reply.text()}"
            return await reply.json(content_type=None)

    async def create_token(self, login, scopes=("all",)):
        self.tokens.pop(login, None)
        fields = {"name": secrets.token_hex(4), "scopes": scopes}
        self.tokens[login] = (await self.api("POST", f"/users/{login}/tokens", fields, by=login))["sha1"]

    async def create_users(self, *logins):
        """Each has the address LOGIN@example.com, and a token in `tokens`."""
        for login in logins:
            account = {"username": login, "email": f"{login}@example.com", "password": self._password}
            await self.api("POST", "/admin/users", account | {"must_change_password": False})
            await self.create_token(login)

    async def create_org(self, name):
        await self.api("POST", "/orgs", {"username": name})

    async def create_repo(self, repo, files, *, admins=(), writers=()):
        """Its organisation is created if need be. The branch is `main`."""
        org, name = repo.split("/")
        if org not in [known["username"] for known in await self.api("GET", "/orgs")]:
            await self.create_org(org)
        await self.api("POST", f"/orgs/{org}/repos", {"name": name, "default_branch": "main", "auto_init": True})
        for permission, logins in (("admin", admins), ("write", writers)):
            for login in logins:
                await self.api("PUT", f"/repos/{repo}/collaborators/{login}", {"permission": permission})
        if files:
            await self.commit(repo, "main", files)
        return repo

    async def fork(self, repo, *, by):
        if (repo, by) not in self._forks:
            self._forks[repo, by] = (await self.api("POST", f"/repos/{repo}/forks", {}, by=by))["full_name"]
        return self._forks[repo, by]

    async def commit(self, repo, branch, files, *, by=ADMIN, start=None, message="Change files"):
        """`files` maps a path to its text, or to None to delete it. With `start`, the branch is new."""
        tree = await self.api("GET", f"/repos/{repo}/git/trees/{await self.tip(repo, start or branch)}?recursive=true")
        blobs = {entry["path"]: entry["sha"] for entry in tree["tree"]}
        changes = [
            {
                "operation": "delete" if text is None else "update" if path in blobs else "create",
                "path": path,
                "sha": blobs.get(path, ""),
                "content": base64.b64encode((text or "").encode()).decode(),
            }
            for path, text in files.items()
        ]
        person = {"name": by, "email": f"{by}@example.com"}
        fields = {"branch": start or branch, "new_branch": branch, "message": message, "files": changes}
        made = await self.api(
            "POST", f"/repos/{repo}/contents", fields | {"author": person, "committer": person}, by=by
        )
        return made["commit"]["sha"]

    async def tip(self, repo, branch):
        return (await self.api("GET", f"/repos/{repo}/branches/{quote(branch)}"))["commit"]["id"]

    async def read_file(self, repo, path, branch="main"):
        file = await self.api("GET", f"/repos/{repo}/contents/{quote(path)}?ref={quote(branch)}")
        return base64.b64decode(file["content"]).decode()

    async def open_pull(self, repo, *, by, files, title="A change", body="", target="main"):
        """From a new branch of the author's fork, which is made on first use and not synced afterwards."""
        fork, branch = await self.fork(repo, by=by), f"change-{next(self._branches)}"
        head = await self.commit(fork, branch, files, by=by, start=target, message=title)
        fields = {"head": f"{by}:{branch}", "base": target, "title": title, "body": body}
        number = (await self.api("POST", f"/repos/{repo}/pulls", fields, by=by))["number"]
        return GiteaPull(self, repo, number, by, fork, branch, head)


@dataclass
class GiteaPull:
    gitea: GiteaServer
    repo: str
    number: int
    author: str
    fork: str
    branch: str
    head: str

    @property
    def path(self):
        return f"/repos/{self.repo}/pulls/{self.number}"

    @property
    def issue_path(self):
        return f"/repos/{self.repo}/issues/{self.number}"

    async def comment(self, text, *, by):
        return (await self.gitea.api("POST", f"{self.issue_path}/comments", {"body": text}, by=by))["id"]

    async def add_review(self, body, *, by, path, line_count=0, event="COMMENT"):
        """With `event="PENDING"`, it stays a draft that only its author sees."""
        lines = [{"path": path, "new_position": 1, "body": f"line {index}"} for index in range(line_count)]
        await self.gitea.api("POST", f"{self.path}/reviews", {"event": event, "body": body, "comments": lines}, by=by)

    async def push(self, files):
        self.head = await self.gitea.commit(self.fork, self.branch, files, by=self.author)
        await self.wait_for_head(self.head)
        return self.head

    async def wait_for_head(self, head):
        """Gitea takes a push over to the PR in the background."""

        async def logged():
            entries = await self.gitea.api("GET", f"{self.issue_path}/timeline")
            pushes = [json.loads(entry["body"]) for entry in entries if entry["type"] == "pull_push"]
            return pushes and pushes[-1]["commit_ids"][-1:] == [head]

        await until(logged)

    async def comments(self, *, by=None):
        found = await self.gitea.api("GET", f"{self.issue_path}/comments")
        return [comment["body"] for comment in found if by in (None, comment["user"]["login"])]

    async def labels(self):
        return {label["name"] for label in await self.gitea.api("GET", f"{self.issue_path}/labels")}

    async def state(self):
        """open, closed or merged."""
        pull = await self.gitea.api("GET", self.path)
        return "merged" if pull["merged"] else pull["state"]


@asynccontextmanager
async def running_gitea(folder, *, page_size=50):
    program, password = await gitea_program(), secrets.token_hex(12)
    folder.mkdir(parents=True, exist_ok=True)
    port = unused_port()
    config, log = folder / "app.ini", folder / "gitea.log"
    config.write_text(SETTINGS.format(folder=folder, port=port, page_size=page_size))
    # No proxy settings are passed on. conda-forge's git sits beside its Gitea.
    env = {"HOME": str(folder), "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}

    async def start(*args):
        with log.open("ab") as output:
            return await asyncio.create_subprocess_exec(
                program, "--config", config, *args, env=env, cwd=folder, stdout=output, stderr=output
            )

    async def listening():
        assert server.returncode is None, log.read_text()
        with suppress(aiohttp.ClientConnectionError):
            return await gitea.api("GET", "/version")

    account = ("--username", ADMIN, "--password", password, "--email", f"{ADMIN}@example.com")
    for command in (["migrate"], ["admin", "user", "create", "--admin", *account, "--must-change-password=false"]):
        assert await (await start(*command)).wait() == 0, log.read_text()
    server = await start("web")
    try:
        async with aiohttp.ClientSession() as session:
            gitea = GiteaServer(f"http://127.0.0.1:{port}", session, password)
            await until(listening)
            await gitea.create_token(ADMIN)
            yield gitea
    finally:
        with suppress(ProcessLookupError):
            server.kill()
        await server.wait()
