import re
from functools import partial

from aiohttp import web

from bot.playground.changes import email_of
from bot.playground.dialects.ask import Ask, Invalid
from bot.playground.dialects.base import PULL, REPO, Route, plain_permission
from bot.playground.dialects.gitee import shapes
from bot.playground.dialects.gitee.webhooks import GiteeWebhooks
from bot.playground.dialects.v5 import V5
from bot.playground.dialects.wire import Json, reply
from bot.playground.events import PullEvent, Refused
from bot.playground.pull import Pull
from bot.playground.repo import Repo

LABEL_NAME = re.compile(r"[A-Za-z0-9._/\\\u4e00-\u9fff\u3001-\u303f\uff01-\uff5e-]{2,20}")
MAX_LISTED_COMMITS = 250
GATE_REFUSALS = {"assignees": "此 Pull Request 未通过设置的审查", "testers": "此 Pull Request 未通过设置的测试"}


class Gitee(V5):
    webhooks_class = GiteeWebhooks
    pull_states = ("open", "closed", "merged", "all")
    filters_by_head = True
    logs_pushes = False
    accepts_forms = True
    method_is_off = "当前仓库 Pull Request 已关闭 {method} 合并，请使用其他合并方式"

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            ("POST", REPO + "/pulls", self.create_pull),
            ("PATCH", PULL, self.patch_pull),
            ("PUT", PULL + "/merge", self.merge_pull),
            ("GET", PULL + "/merge", self.check_merged),
            ("GET", PULL + "/operate_logs", self.list_log),
            ("GET", PULL + "/commits", self.list_commits),
            ("GET", PULL + "/labels", self.list_labels),
            ("POST", REPO + "/labels", self.create_label),
            ("GET", PULL + "/comments", self.list_comments),
            ("POST", PULL + "/comments", self.create_comment),
            ("GET", REPO + "/pulls/comments/{id}", self.get_comment),
            ("PATCH", REPO + "/pulls/comments/{id}", self.patch_comment),
            ("POST", PULL + "/review", partial(self.pass_gate, "assignees")),
            ("POST", PULL + "/test", partial(self.pass_gate, "testers")),
            *(("POST", f"{PULL}/{gate}", partial(self.assign, gate)) for gate in shapes.GATES),
        ]

    def error(self, status: int, message: str) -> web.Response:
        about_a_parameter = status == 400 and re.fullmatch(r"\w+ (is|does not) [a-z ]+", message)
        return reply({"messages": [message]} if about_a_parameter else {"message": message}, status)

    def throttled(self, window: int, limit: int) -> web.Response:
        return web.Response(status=403, text="403 Forbidden (Rate Limit Exceeded)")

    def authenticate(self, ask: Ask) -> None:
        token, header = self.forge.token, ask.request.headers.get("Authorization")
        if header not in (f"Bearer {token}", f"token {token}") and ask.fields.get("access_token") != token:
            raise Refused(401, "401 Unauthorized: Access token does not exist")

    def show_account(self) -> Json:
        return shapes.account(self.forge.web_url, self.forge.bot_login) | {"email": email_of(self.forge.bot_login)}

    def show_repo(self, repo: Repo) -> Json:
        permission = self.rights(repo)
        return shapes.repository(repo, repo.name) | {"default_branch": repo.default_branch, "permission": permission}

    async def show_pull(self, pull: Pull) -> Json:
        return shapes.full_pull(pull, await pull.conflicts())

    async def show_listed_pull(self, pull: Pull) -> Json:
        return await self.show_pull(pull)

    def show_label(self, repo: Repo, name: str) -> Json:
        return shapes.label(repo, name)

    def show_member(self, repo: Repo, login: str) -> Json:
        return shapes.account(self.forge.web_url, login) | {"permission": plain_permission(repo, login)}

    def show_log_entries(self, event: PullEvent) -> list[Json]:
        return shapes.log_entries(event)

    def show_issue(self, repo: Repo, number: int) -> Json:
        name = f"I{number:X}"
        url = f"{repo.web_url}/issues/{name}"
        return {"id": number, "number": name, "title": f"Issue {name}", "state": "open", "html_url": url}

    async def create_pull(self, ask: Ask) -> web.Response:
        def duplicate(twin: Pull) -> Refused:
            link = f'<a href="{shapes.pull_url(twin)}">!{twin.number}</a>'
            return Invalid(f"已存在相同源分支、目标分支的 Pull Request: {link}")

        pull = await self.new_pull(ask, duplicate)
        self._set_gates(ask, pull)
        return reply(await self.show_pull(pull), 201)

    async def patch_pull(self, ask: Ask) -> web.Response:
        pull = await self.change_pull(ask, ask.flag("draft"))
        self._set_gates(ask, pull)
        return reply(await self.show_pull(pull))

    def _set_gates(self, ask: Ask, pull: Pull) -> None:
        for gate in shapes.GATES:
            if f"{gate}_number" in ask.fields:
                pull.gate(gate).needed = ask.count(f"{gate}_number", 0)

    async def assign(self, gate: str, ask: Ask) -> web.Response:
        ask.require_role("write")
        ask.pull.gate(gate).people.update(ask.text(gate).split(","))
        return reply(await self.show_pull(ask.pull), 201)

    async def pass_gate(self, gate: str, ask: Ask) -> web.Response:
        """Unless forced, a pass counts only once its giver has been assigned."""
        if ask.flag("force"):
            ask.require_role("admin")
            ask.pull.gate(gate).forced = True
        ask.pull.gate(gate).passed.add(self.forge.bot_login)
        return web.Response(status=204)

    def check_merge(self, ask: Ask) -> None:
        super().check_merge(ask)
        for gate, refusal in GATE_REFUSALS.items():
            if not ask.pull.has_passed(gate):
                raise Refused(405, refusal)

    async def merge_pull(self, ask: Ask) -> web.Response:
        """A `sha` is ignored."""
        method = ask.optional_text("merge_method") or "merge"
        return await self.merge(ask, method, ask.optional_text("title"), ask.optional_text("description"))

    async def list_log(self, ask: Ask) -> web.Response:
        """Page parameters are ignored, so a loop that waits for an empty page never ends."""
        return reply(self.log_entries(ask))

    async def list_commits(self, ask: Ask) -> web.Response:
        """Page parameters are ignored, and the list is cut."""
        commits = await ask.repo.storage.log(f"{ask.pull.base}..{ask.pull.head}")
        return reply([shapes.render_commit(ask.repo, commit) for commit in commits[:MAX_LISTED_COMMITS]])

    async def list_repo_labels(self, ask: Ask) -> web.Response:
        """Page parameters are ignored here too."""
        return reply([shapes.label(ask.repo, name) for name in sorted(ask.repo.labels)])

    async def list_labels(self, ask: Ask) -> web.Response:
        return self.paged(ask, shapes.labels(ask.pull), dict)

    def check_labels(self, repo: Repo, names: list[str]) -> None:
        if not repo.labels.issuperset(names):
            raise Refused(404, "404 Label Not Found")

    async def create_label(self, ask: Ask) -> web.Response:
        if not self.forge.quirks.may_create_labels:
            raise Refused(401, "新添企业仓库任务标签需要企业管理员权限")
        if not LABEL_NAME.fullmatch(name := ask.text("name")):
            raise Invalid("name is invalid")
        if not re.fullmatch(r"[0-9a-fA-F]{6}", color := ask.text("color")):
            raise Invalid("color is invalid")
        return self.new_label(ask, name, color)

    async def list_comments(self, ask: Ask) -> web.Response:
        return self.paged(ask, self.chosen_comments(ask), shapes.full_comment)

    async def create_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.full_comment(await self.new_comment(ask, on_line="path" in ask.fields)), 201)

    async def get_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.full_comment(ask.comment))

    async def patch_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.full_comment(await self.change_comment(ask)))
