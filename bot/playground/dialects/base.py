"""The calls that work alike on every forge, apart from their paths and the shapes of their replies."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.playground.comment import Comment
from bot.playground.dialects.ask import Ask, Invalid
from bot.playground.dialects.webhooks import Webhooks
from bot.playground.dialects.wire import Json, reply
from bot.playground.events import Refused
from bot.playground.hooks import Hook
from bot.playground.merging import land, refusal
from bot.playground.pull import Pull
from bot.playground.repo import Repo

if TYPE_CHECKING:
    from bot.playground.forge import Playground

REPO = "/repos/{owner}/{repo}"
PULL = REPO + r"/pulls/{number:\d+}"
LARGEST_PAGE = 100

Action = Callable[[Ask], Awaitable[web.Response]]
Route = tuple[str, str, Action]


class Dialect(ABC):
    api_path: ClassVar[str]
    webhooks_class: ClassVar[type[Webhooks]]
    page_size: ClassVar[int]
    pull_refs = "refs/pull"
    logs_pushes = True
    accepts_forms = False
    links_issues_by_text = False
    role_to_merge = "write"
    method_is_off = "This repository does not allow the {method} method."
    merged_message = "Pull Request 已成功合并"

    def __init__(self, forge: Playground) -> None:
        self.forge = forge
        self.webhooks = self.webhooks_class(forge)

    @abstractmethod
    def error(self, status: int, message: str) -> web.Response: ...

    @abstractmethod
    def throttled(self, window: int, limit: int) -> web.Response: ...

    @abstractmethod
    def authenticate(self, ask: Ask) -> None: ...

    @abstractmethod
    def page_headers(self, ask: Ask, page: int, pages: int, total: int) -> dict[str, str]: ...

    @abstractmethod
    def show_account(self) -> Json: ...

    @abstractmethod
    def show_repo(self, repo: Repo) -> Json: ...

    @abstractmethod
    async def show_pull(self, pull: Pull) -> Json: ...

    @abstractmethod
    def show_label(self, repo: Repo, name: str) -> Json: ...

    @abstractmethod
    def show_member(self, repo: Repo, login: str) -> Json: ...

    @abstractmethod
    def show_hook(self, repo: Repo, hook: Hook) -> Json: ...

    @abstractmethod
    def configure_hook(self, ask: Ask, hook: Hook) -> None: ...

    @abstractmethod
    def check_comment_length(self, body: str) -> None: ...

    def accepts_git_user(self, user: str) -> bool:
        return True

    def default_merge_description(self, pull: Pull, by: str) -> str:
        return pull.body

    def rights(self, repo: Repo) -> dict[str, bool]:
        roles = {"pull": "read", "push": "write", "admin": "admin"}
        return {right: repo.allows(self.forge.bot_login, role) for right, role in roles.items()}

    def routes(self) -> list[Route]:
        return [
            ("GET", "/user", self.get_account),
            ("GET", "/orgs/{owner}/repos", self.list_repos),
            ("GET", "/users/{owner}/repos", self.list_repos),
            ("GET", REPO, self.get_repo),
            ("GET", PULL, self.get_pull),
            ("GET", REPO + "/labels", self.list_repo_labels),
            ("GET", REPO + "/collaborators", self.list_members),
            ("GET", REPO + "/collaborators/{login}", self.check_member),
            ("GET", REPO + "/hooks", self.list_hooks),
            ("POST", REPO + "/hooks", self.create_hook),
            ("GET", REPO + "/hooks/{id}", self.get_hook),
            ("PATCH", REPO + "/hooks/{id}", self.patch_hook),
            ("DELETE", REPO + "/hooks/{id}", self.delete_hook),
        ]

    def web_routes(self) -> list[web.RouteDef]:
        def handler(action: Action) -> Handler:
            async def handle(request: web.Request) -> web.Response:
                return await self.handle(await Ask.read(self.forge, request), action)

            return handle

        return [web.route(method, path, handler(action)) for method, path, action in self.routes()]

    async def handle(self, ask: Ask, action: Action) -> web.Response:
        self.authenticate(ask)
        return await action(ask)

    def page[T](self, ask: Ask, items: Sequence[T]) -> tuple[Sequence[T], dict[str, str]]:
        size = min(ask.count("per_page", self.page_size), LARGEST_PAGE) or self.page_size
        page = ask.count("page", 1) or 1
        headers = self.page_headers(ask, page, math.ceil(len(items) / size), len(items))
        return items[(page - 1) * size : page * size], headers

    def paged[T](self, ask: Ask, items: Sequence[T], show: Callable[[T], Json]) -> web.Response:
        shown, headers = self.page(ask, items)
        return reply([show(item) for item in shown], headers=headers)

    async def get_account(self, ask: Ask) -> web.Response:
        return reply(self.show_account())

    async def list_repos(self, ask: Ask) -> web.Response:
        repos = [repo for repo in self.forge.repos.values() if repo.owner.lower() == ask.part("owner").lower()]
        if not repos:
            raise Refused(404, "404 Namespace Not Found")
        return self.paged(ask, repos, self.show_repo)

    async def get_repo(self, ask: Ask) -> web.Response:
        return reply(self.show_repo(ask.repo))

    async def get_pull(self, ask: Ask) -> web.Response:
        return reply(await self.show_pull(ask.pull))

    async def list_repo_labels(self, ask: Ask) -> web.Response:
        return self.paged(ask, sorted(ask.repo.labels), lambda name: self.show_label(ask.repo, name))

    def new_label(self, ask: Ask, name: str, color: str) -> web.Response:
        ask.require_role("write")
        if name in ask.repo.labels:
            raise Invalid("name has already been taken")
        ask.repo.labels.add(name)
        ask.repo.label_colors[name] = color
        return reply(self.show_label(ask.repo, name), 201)

    async def list_members(self, ask: Ask) -> web.Response:
        return self.paged(ask, list(ask.repo.members), lambda login: self.show_member(ask.repo, login))

    def member(self, ask: Ask) -> str:
        if not ask.repo.allows(login := ask.part("login"), "read"):
            raise Refused(404, "404 Member Not Found")
        return login

    async def check_member(self, ask: Ask) -> web.Response:
        self.member(ask)
        return web.Response(status=204)

    async def list_hooks(self, ask: Ask) -> web.Response:
        ask.require_role("admin")
        return self.paged(ask, ask.repo.hooks, lambda hook: self.show_hook(ask.repo, hook))

    async def create_hook(self, ask: Ask) -> web.Response:
        ask.require_role("admin")
        hook = Hook(self.forge.next_id(), "", "", "password", self.forge.now(), events=())
        self.configure_hook(ask, hook)
        ask.repo.hooks.append(hook)
        return reply(self.show_hook(ask.repo, hook), 201)

    async def get_hook(self, ask: Ask) -> web.Response:
        ask.require_role("admin")
        return reply(self.show_hook(ask.repo, ask.hook))

    async def patch_hook(self, ask: Ask) -> web.Response:
        ask.require_role("admin")
        self.configure_hook(ask, ask.hook)
        return await self.get_hook(ask)

    async def delete_hook(self, ask: Ask) -> web.Response:
        ask.require_role("admin")
        ask.repo.hooks.remove(ask.hook)
        return web.Response(status=204)

    async def new_pull(self, ask: Ask, duplicate: Callable[[Pull], Refused], title_prefix: str = "") -> Pull:
        """The bot has no fork, so `head` names a branch of the repository itself."""
        repo, title, target = ask.repo, title_prefix + ask.text("title"), ask.text("base")
        source, _, branch = ask.text("head").rpartition(":")
        if source.lower() not in ("", repo.owner.lower(), repo.name.lower()) or branch not in repo.branches:
            raise Invalid("head is invalid")
        if target not in repo.branches or target == branch:
            raise Invalid("base is invalid")
        if twin := next((pull for pull in repo.open_pulls_from(branch) if pull.target == target), None):
            raise duplicate(twin)
        body, draft = ask.optional_text("body") or "", bool(ask.flag("draft")) and not title_prefix
        return await repo.open_pr_from_branch(self.forge.bot_login, branch, title, body, target, draft)

    async def change_pull(self, ask: Ask, draft: bool | None = None) -> Pull:
        pull, by = ask.pull, self.forge.bot_login
        if pull.author != by:
            ask.require_role("write")
        if (state := ask.optional_text("state")) not in (None, "open", "closed"):
            raise Invalid("state does not have a valid value")
        await pull.edit(ask.optional_text("title"), ask.optional_text("body"), draft, by)
        if state:
            await (pull.close(by) if state == "closed" else pull.reopen(by))
        return pull

    async def new_comment(self, ask: Ask, reply_to: Comment | None = None, on_line: bool = False) -> Comment:
        self.check_comment_length(body := ask.text("body"))
        if ask.pull.merged and not self.forge.quirks.comments_after_merge:
            raise Refused(405, "A merged pull request takes no comments.")
        return await ask.pull.comment(body, self.forge.bot_login, reply_to, on_line)

    def own_comment(self, ask: Ask) -> Comment:
        if ask.comment.author != self.forge.bot_login:
            ask.require_role("admin")
        return ask.comment

    async def change_comment(self, ask: Ask) -> Comment:
        self.check_comment_length(body := ask.text("body"))
        await (comment := self.own_comment(ask)).edit(body, self.forge.bot_login)
        return comment

    async def delete_comment(self, ask: Ask) -> web.Response:
        await self.own_comment(ask).delete(self.forge.bot_login)
        return web.Response(status=204)

    def check_merge(self, ask: Ask) -> None:
        """This forge's own last check, made while the head cannot move."""
        ask.require_role(self.role_to_merge)

    async def merge(self, ask: Ask, method: str, title: str | None, description: str | None) -> web.Response:
        if method not in ("merge", "squash", "rebase"):
            raise Invalid("merge_method does not have a valid value")
        pull = ask.pull
        race, pull.before_merge = pull.before_merge, None
        if race:
            with self.forge.hooks.in_background(False):
                await race()
        async with pull.repo.changing():
            self.check_merge(ask)
            if reason := await refusal(pull, method):
                return self.merge_refused(reason)
            sha = await land(pull, self.forge.bot_login, method, title, description)
        return reply({"sha": sha, "merged": True, "message": self.merged_message})

    async def check_merged(self, ask: Ask) -> web.Response:
        return web.Response(status=204) if ask.pull.merged else self.error(404, "Not Found")

    def merge_refused(self, reason: str) -> web.Response:
        codes = [int(code) for code in re.findall(r"\d{3}", str(self.forge.quirks.refusal_style))]
        if codes[0] == 200:
            return reply({"merged": False, "message": reason})
        refused = self.error(405 if codes[-1] == 400 else codes[-1], reason)
        refused.set_status(codes[0])
        return refused


def plain_permission(repo: Repo, login: str) -> str:
    return next((role for role in ("admin", "write", "read") if repo.allows(login, role)), "none")


def in_order(ask: Ask, pulls: Iterable[Pull], by_update: bool, direction: str = "desc") -> list[Pull]:
    other = "asc" if direction == "desc" else "desc"
    return sorted(
        pulls,
        key=lambda pull: (int(pull.updated_at if by_update else pull.created_at), pull.number),
        reverse=ask.choice("direction", direction, other) == "desc",
    )


def matching(ask: Ask, author_key: str = "author") -> list[Pull]:
    """The pull requests that pass the filters for author, labels and time of the last update."""
    author, since = ask.query.get(author_key, "").lower(), ask.time("since")
    labels = set(filter(None, ask.query.get("labels", "").split(",")))
    return [
        pull
        for pull in ask.repo.pulls.values()
        if int(pull.updated_at) >= since and author in ("", pull.author.lower()) and labels <= pull.labels
    ]


def comes_from(pull: Pull, head: str) -> bool:
    source, _, branch = head.rpartition(":")
    name = pull.source_name.lower()
    return pull.branch == branch and source.lower() in ("", name, name.partition("/")[0])
