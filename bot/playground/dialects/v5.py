"""What GitCode took over from Gitee's API v5: paths, paging, label calls and hook settings."""

from abc import abstractmethod

from aiohttp import web

from bot.playground.comment import Comment
from bot.playground.dialects.ask import Ask, Invalid
from bot.playground.dialects.base import PULL, REPO, Dialect, Route, comes_from, in_order, matching
from bot.playground.dialects.wire import Json, beijing_time, number_for, reply
from bot.playground.events import PullEvent, Refused
from bot.playground.hooks import Hook
from bot.playground.pull import Pull
from bot.playground.repo import Repo

HOOK_SWITCHES = {
    "push_events": "Push Hook",
    "tag_push_events": "Tag Push Hook",
    "issues_events": "Issue Hook",
    "note_events": "Note Hook",
    "merge_requests_events": "Merge Request Hook",
}
LONGEST_COMMENT = 65535


class V5(Dialect):
    api_path = "/api/v5"
    page_size = 20
    # The first is the default.
    pull_states: tuple[str, ...]
    filters_by_head: bool

    @abstractmethod
    async def show_listed_pull(self, pull: Pull) -> Json: ...

    @abstractmethod
    def show_log_entries(self, event: PullEvent) -> list[Json]: ...

    @abstractmethod
    def show_issue(self, repo: Repo, number: int) -> Json: ...

    @abstractmethod
    def check_labels(self, repo: Repo, names: list[str]) -> None: ...

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            ("GET", REPO + "/pulls", self.list_pulls),
            ("GET", PULL + "/issues", self.list_issues),
            ("POST", PULL + "/labels", self.add_labels),
            ("PUT", PULL + "/labels", self.replace_labels),
            ("DELETE", PULL + "/labels/{names}", self.remove_labels),
            ("DELETE", REPO + "/pulls/comments/{id}", self.delete_comment),
            ("GET", REPO + "/collaborators/{login}/permission", self.get_permission),
        ]

    def accepts_git_user(self, user: str) -> bool:
        return user in ("oauth2", self.forge.bot_login)

    def page_headers(self, ask: Ask, page: int, pages: int, total: int) -> dict[str, str]:
        return {"total_count": str(total), "total_page": str(pages)}

    def check_comment_length(self, body: str) -> None:
        if len(body.encode()) > LONGEST_COMMENT:
            raise Invalid(f"body is too long (maximum is {LONGEST_COMMENT})")

    async def list_pulls(self, ask: Ask) -> web.Response:
        state, base = ask.choice("state", *self.pull_states), ask.query.get("base")
        head = ask.query.get("head") if self.filters_by_head else None
        pulls = [
            pull
            for pull in matching(ask)
            if state in ("all", pull.state) and base in (None, pull.target) and (not head or comes_from(pull, head))
        ]
        by_update = ask.choice("sort", "created", "updated") == "updated" or ask.query.get("order_by") == "updated_at"
        shown, headers = self.page(ask, in_order(ask, pulls, by_update))
        return reply([await self.show_listed_pull(pull) for pull in shown], headers=headers)

    async def list_issues(self, ask: Ask) -> web.Response:
        return self.paged(ask, ask.pull.issues, lambda number: self.show_issue(ask.repo, number))

    def chosen_comments(self, ask: Ask) -> list[Comment]:
        kind = ask.choice("comment_type", "", "pr_comment", "diff_comment")
        comments = [comment for comment in ask.pull.comments if kind in ("", comment_type(comment))]
        return comments if ask.choice("direction", "asc", "desc") == "asc" else comments[::-1]

    def log_entries(self, ask: Ask) -> list[Json]:
        entries = [entry for event in ask.pull.log for entry in self.show_log_entries(event)]
        return entries if ask.choice("sort", "desc", "asc") == "asc" else entries[::-1]

    def show_pull_labels(self, pull: Pull) -> list[Json]:
        return [self.show_label(pull.repo, name) for name in sorted(pull.labels)]

    async def add_labels(self, ask: Ask) -> web.Response:
        ask.require_role("write")
        if not isinstance(ask.json, list) or not all(isinstance(name, str) for name in ask.json):
            raise Invalid("Problems parsing JSON")
        self.check_labels(ask.repo, ask.json)
        await ask.pull.add_labels(ask.json, self.forge.bot_login)
        return reply(self.show_pull_labels(ask.pull), 201)

    async def replace_labels(self, ask: Ask) -> web.Response:
        await self.add_labels(ask)
        await ask.pull.remove_labels(sorted(ask.pull.labels - set(ask.json)), self.forge.bot_login)
        return reply(self.show_pull_labels(ask.pull))

    async def remove_labels(self, ask: Ask) -> web.Response:
        ask.require_role("write")
        if ask.pull.labels.isdisjoint(names := ask.part("names").split(",")):
            raise Refused(404, "404 Label Not Found")
        await ask.pull.remove_labels(names, self.forge.bot_login)
        return web.Response(status=204)

    async def get_permission(self, ask: Ask) -> web.Response:
        return reply(self.show_member(ask.repo, self.member(ask)))

    def configure_hook(self, ask: Ask, hook: Hook) -> None:
        hook.url = ask.text("url")
        hook.secret = ask.optional_text("password") or hook.secret
        hook.mode = "signature" if ask.count("encryption_type", int(hook.mode == "signature")) else "password"
        switched = {name: ask.flag(switch) for switch, name in HOOK_SWITCHES.items()}
        hook.events = {name for name, on in switched.items() if (name in hook.events if on is None else on)}

    def show_hook(self, repo: Repo, hook: Hook) -> Json:
        return {
            "id": hook.id,
            "url": hook.url,
            "password": hook.secret,
            "project_id": number_for(repo.name),
            "result": "",
            "result_code": hook.last_status,
            "created_at": beijing_time(hook.created_at),
            **{switch: name in hook.events for switch, name in HOOK_SWITCHES.items()},
        }


def comment_type(comment: Comment) -> str:
    return "diff_comment" if comment.on_line else "pr_comment"
