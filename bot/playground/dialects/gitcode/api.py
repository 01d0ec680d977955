from uuid import uuid4

from aiohttp import web

from bot.playground.changes import email_of
from bot.playground.comment import Comment
from bot.playground.dialects.ask import Ask, Invalid, found
from bot.playground.dialects.base import PULL, REPO, Route
from bot.playground.dialects.gitcode import shapes
from bot.playground.dialects.gitcode.webhooks import GitCodeWebhooks
from bot.playground.dialects.v5 import V5
from bot.playground.dialects.wire import Json, beijing_time, hex_for, reply
from bot.playground.events import PullEvent, Refused
from bot.playground.merging import obstacles
from bot.playground.pull import DRAFT_PREFIX, Pull
from bot.playground.repo import Repo
from bot.playground.traffic import HOUR

CODE_NAMES = {200: "OK", 400: "BAD_REQUEST", 404: "NOT_FOUND"}
LONGEST_LABEL = 50


class GitCode(V5):
    webhooks_class = GitCodeWebhooks
    pull_refs = "refs/merge-requests"
    pull_states = ("all", "open", "closed", "locked", "merged")
    filters_by_head = False
    role_to_merge = "maintain"

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            ("POST", REPO + "/pulls", self.create_pull),
            ("PATCH", PULL, self.patch_pull),
            ("PUT", PULL + "/merge", self.merge_pull),
            ("GET", PULL + "/operate_logs", self.list_log),
            ("GET", PULL + "/labels", self.list_labels),
            ("POST", REPO + "/labels", self.create_label),
            ("GET", PULL + "/comments", self.list_comments),
            ("POST", PULL + "/comments", self.create_comment),
            ("POST", PULL + "/discussions/{discussion}/comments", self.create_reply),
            ("PUT", PULL + "/comments/{discussion}", self.resolve_thread),
            ("GET", REPO + "/pulls/comments/{id}", self.get_comment),
            ("PATCH", REPO + "/pulls/comments/{id}", self.patch_comment),
        ]

    def error(self, status: int, message: str) -> web.Response:
        code = {"error_code": status, "error_code_name": CODE_NAMES.get(status, "UN_KNOW")}
        return reply(code | {"error_message": message, "trace_id": uuid4().hex}, status)

    def throttled(self, window: int, limit: int) -> web.Response:
        period = "hour" if window == HOUR else "minute"
        return self.error(
            429, f"Limited account:{self.forge.bot_login}, Threshold: {limit} times per user per {period}"
        )

    def authenticate(self, ask: Ask) -> None:
        headers, token = ask.request.headers, self.forge.token
        sent = (headers.get("PRIVATE-TOKEN"), ask.query.get("access_token"))
        if token not in sent and headers.get("Authorization") != f"Bearer {token}":
            raise Refused(401, "401, token not found")

    def default_merge_description(self, pull: Pull, by: str) -> str:
        people = f"Created-by: {pull.author}\nCommit-by: {pull.author}\nMerged-by: {by}"
        return f"{people}\nDescription: {pull.body}\n\nSee merge request: {pull.repo.name}!{pull.number}"

    def show_account(self) -> Json:
        login = self.forge.bot_login
        return {"id": hex_for(login, 24), "login": login, "name": f"{login} (nickname)", "email": email_of(login)}

    def show_repo(self, repo: Repo) -> Json:
        return shapes.repository(repo)

    async def show_pull(self, pull: Pull) -> Json:
        may_merge = pull.repo.allows(self.forge.bot_login, self.role_to_merge)
        return shapes.full_pull(pull, await obstacles(pull), may_merge)

    async def show_listed_pull(self, pull: Pull) -> Json:
        return shapes.listed_pull(pull, await pull.conflicts())

    def show_label(self, repo: Repo, name: str) -> Json:
        return shapes.label(repo, name)

    def show_pull_labels(self, pull: Pull) -> list[Json]:
        return shapes.labels(pull)

    def show_member(self, repo: Repo, login: str) -> Json:
        return shapes.member(repo, login)

    def show_log_entries(self, event: PullEvent) -> list[Json]:
        return shapes.log_entries(event)

    def show_issue(self, repo: Repo, number: int) -> Json:
        url = f"{repo.web_url}/issues/{number}"
        return {"id": number, "number": str(number), "title": f"Issue {number}", "state": "open", "html_url": url}

    async def create_pull(self, ask: Ask) -> web.Response:
        def duplicate(twin: Pull) -> Refused:
            return Refused(409, f"Another open merge request already exists for this source branch: !{twin.number}")

        return reply(
            shapes.created_pull(await self.new_pull(ask, duplicate, DRAFT_PREFIX if ask.flag("draft") else ""))
        )

    async def patch_pull(self, ask: Ask) -> web.Response:
        pull = await self.change_pull(ask)
        if (draft := ask.flag("draft")) is not None:
            title = (DRAFT_PREFIX if draft else "") + pull.title.removeprefix(DRAFT_PREFIX)
            await pull.edit(title, draft=False, by=self.forge.bot_login)
        times = {"created_at": beijing_time(pull.created_at), "updated_at": beijing_time(pull.updated_at)}
        return reply({"title": pull.title, "body": pull.body, "state": shapes.engine_state(pull), **times})

    async def merge_pull(self, ask: Ask) -> web.Response:
        """A `sha` is ignored."""
        method = "squash" if ask.flag("squash") else ask.optional_text("merge_method") or "merge"
        description = ask.optional_text("description")
        if description is None and method == "squash":
            description = ask.optional_text("squash_commit_message")
        return await self.merge(ask, method, ask.optional_text("title"), description)

    async def list_log(self, ask: Ask) -> web.Response:
        return self.paged(ask, self.log_entries(ask), dict)

    async def list_labels(self, ask: Ask) -> web.Response:
        return reply(shapes.labels(ask.pull))

    def check_labels(self, repo: Repo, names: list[str]) -> None:
        if not all(0 < len(name) <= LONGEST_LABEL for name in names):
            raise Invalid(f"A label has 1 to {LONGEST_LABEL} characters.")

    async def create_label(self, ask: Ask) -> web.Response:
        """The one call that takes a form and no JSON."""
        fields = {**ask.query, **ask.form}
        name, color = fields.get("name", ""), fields.get("color", "")
        self.check_labels(ask.repo, [name])
        if not color.startswith("#"):
            raise Invalid("color is invalid")
        return self.new_label(ask, name, color[1:])

    async def list_comments(self, ask: Ask) -> web.Response:
        return self.paged(ask, [comment for comment in self.chosen_comments(ask) if not comment.parent], shapes.thread)

    async def create_comment(self, ask: Ask) -> web.Response:
        return self._created(await self.new_comment(ask, on_line="path" in ask.fields))

    async def create_reply(self, ask: Ask) -> web.Response:
        return self._created(await self.new_comment(ask, reply_to=self._thread(ask)))

    async def resolve_thread(self, ask: Ask) -> web.Response:
        if ask.flag("resolved"):
            await self._thread(ask).resolve(self.forge.bot_login)
        else:
            self._thread(ask).resolved_at = None
        return web.Response()

    async def get_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.single_comment(ask.comment))

    async def patch_comment(self, ask: Ask) -> web.Response:
        await self.change_comment(ask)
        return web.Response()

    async def delete_comment(self, ask: Ask) -> web.Response:
        if ask.comment.replies:
            raise Refused(405, "A comment that has replies cannot be deleted.")
        await super().delete_comment(ask)
        return web.Response()

    def _thread(self, ask: Ask) -> Comment:
        threads = (comment for comment in ask.pull.comments if shapes.discussion_id(comment) == ask.part("discussion"))
        return found(next(threads, None), "Discussion")

    def _created(self, comment: Comment) -> web.Response:
        note_id = {} if self.forge.quirks.omit_note_id else {"note_id": comment.id}
        return reply({"id": shapes.discussion_id(comment), "body": comment.body, **note_id}, 201)
