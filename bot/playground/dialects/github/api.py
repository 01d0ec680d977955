import hashlib
from functools import partial

from aiohttp import web

from bot.playground.dialects.ask import Ask, Invalid, found
from bot.playground.dialects.base import (
    PULL,
    REPO,
    Action,
    Dialect,
    Route,
    comes_from,
    in_order,
    matching,
    plain_permission,
)
from bot.playground.dialects.github import shapes
from bot.playground.dialects.github.webhooks import GitHubWebhooks
from bot.playground.dialects.wire import Json, reply, utc_time
from bot.playground.events import Refused
from bot.playground.hooks import Hook
from bot.playground.merging import obstacles
from bot.playground.pull import Pull
from bot.playground.repo import Repo
from bot.playground.traffic import HOUR

ISSUE = REPO + r"/issues/{number:\d+}"
USUAL_HOURLY_LIMIT = 5000
LONGEST_COMMENT = 65536
LONGEST_LABEL = 50
MERGEABLE_STATES = {"conflict": "dirty", "work_in_progress": "draft"}


class GitHub(Dialect):
    api_path = "/api/v3"
    webhooks_class = GitHubWebhooks
    page_size = 30
    links_issues_by_text = True
    merged_message = "Pull Request successfully merged"

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            ("GET", REPO + "/collaborators/{login}/permission", self.get_permission),
            ("GET", REPO + "/pulls", self.list_pulls),
            ("POST", REPO + "/pulls", self.create_pull),
            ("PATCH", PULL, self.patch_pull),
            ("PUT", PULL + "/merge", self.merge_pull),
            ("GET", PULL + "/merge", self.check_merged),
            ("GET", REPO + "/issues", self.list_issues),
            ("GET", ISSUE, self.get_issue),
            ("GET", ISSUE + "/events", self.list_events),
            ("GET", ISSUE + "/timeline", self.list_timeline),
            ("GET", ISSUE + "/comments", partial(self.list_comments, "issue")),
            ("GET", PULL + "/comments", partial(self.list_comments, "line")),
            ("GET", PULL + "/reviews", partial(self.list_comments, "review")),
            ("POST", ISSUE + "/comments", self.create_comment),
            *self._comment_routes("issue", REPO + "/issues/comments/{id}"),
            *self._comment_routes("line", REPO + "/pulls/comments/{id}"),
            ("POST", REPO + "/labels", self.create_label),
            ("GET", ISSUE + "/labels", self.list_labels),
            ("POST", ISSUE + "/labels", self.add_labels),
            ("DELETE", ISSUE + "/labels/{name}", self.remove_label),
        ]

    def _comment_routes(self, kind: str, path: str) -> list[Route]:
        async def if_of_that_kind(action: Action, ask: Ask) -> web.Response:
            found(ask.comment if shapes.kind_of(ask.comment) == kind else None, "Comment")
            return await action(ask)

        actions = {"GET": self.get_comment, "PATCH": self.patch_comment, "DELETE": self.delete_comment}
        return [(method, path, partial(if_of_that_kind, action)) for method, action in actions.items()]

    async def handle(self, ask: Ask, action: Action) -> web.Response:
        try:
            answer = await super().handle(ask, action)
        except Invalid as invalid:
            errors = [{"resource": "Issue", "code": "custom", "message": invalid.message}]
            answer = reply({"message": "Validation Failed", "errors": errors, "status": "422"}, 422)
        if ask.request.method == "GET" and answer.status == 200 and isinstance(answer.body, bytes):
            etag = f'W/"{hashlib.sha256(answer.body).hexdigest()}"'
            if ask.request.headers.get("If-None-Match") == etag:
                self.forge.traffic.refund_hourly_call()
                answer = web.Response(status=304)
            answer.headers["ETag"] = etag
        return self._with_quota(answer)

    def _with_quota(self, answer: web.Response) -> web.Response:
        traffic, enforced = self.forge.traffic, self.forge.quirks.calls_per_hour
        limit = USUAL_HOURLY_LIMIT if enforced is None else enforced
        used = min(len(traffic.spent(HOUR)), limit - 1 if enforced is None else limit)
        reset = int(self.forge.clock()) + traffic.seconds_until_free(HOUR)
        quota = {"limit": limit, "used": used, "remaining": limit - used, "reset": reset, "resource": "core"}
        answer.headers.update({f"x-ratelimit-{name}": str(value) for name, value in quota.items()})
        return answer

    def error(self, status: int, message: str) -> web.Response:
        return self._with_quota(reply({"message": message, "status": str(status)}, status))

    def throttled(self, window: int, limit: int) -> web.Response:
        if window == HOUR:
            return self.error(403, "API rate limit exceeded for user ID 1.")
        refused = self.error(403, "You have exceeded a secondary rate limit. Please wait before you try again.")
        refused.headers["retry-after"] = str(self.forge.traffic.seconds_until_free(window))
        return refused

    def authenticate(self, ask: Ask) -> None:
        scheme, _, token = ask.request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() not in ("bearer", "token") or token != self.forge.token:
            raise Refused(401, "Bad credentials")

    def page_headers(self, ask: Ask, page: int, pages: int, total: int) -> dict[str, str]:
        targets = {"prev": page - 1, "first": 1} if page > 1 else {}
        targets |= {"next": page + 1, "last": pages} if page < pages else {}
        links = [f'<{ask.request.url.update_query(page=number)}>; rel="{rel}"' for rel, number in targets.items()]
        return {"Link": ", ".join(links)} if links else {}

    def check_comment_length(self, body: str) -> None:
        if len(body) > LONGEST_COMMENT:
            raise Invalid(f"Body is too long (maximum is {LONGEST_COMMENT} characters)")

    def show_account(self) -> Json:
        return shapes.account(self.forge.web_url, self.forge.bot_login) | {"name": self.forge.bot_login, "email": None}

    def show_repo(self, repo: Repo) -> Json:
        allowed = self.forge.quirks.allowed_merge_methods
        return shapes.repository(repo, repo.name) | {
            "permissions": self.rights(repo),
            "allow_merge_commit": "merge" in allowed,
            "allow_squash_merge": "squash" in allowed,
            "allow_rebase_merge": "rebase" in allowed,
        }

    async def show_pull(self, pull: Pull) -> Json:
        in_the_way = await obstacles(pull)
        shown = await shapes.full_pull(pull, pull.shown_head)
        if pull.state != "open":
            return shown
        state = MERGEABLE_STATES.get(next(iter(in_the_way)), "blocked") if in_the_way else "clean"
        return shown | {"mergeable": "conflict" not in in_the_way, "mergeable_state": state}

    def show_label(self, repo: Repo, name: str) -> Json:
        return shapes.label(repo, name)

    def show_member(self, repo: Repo, login: str) -> Json:
        return shapes.user(repo, login) | {"role_name": repo.role_of(login)}

    async def get_permission(self, ask: Ask) -> web.Response:
        repo, login = ask.repo, ask.part("login")
        permission = plain_permission(repo, login)
        if permission == "none" and not repo.private:
            permission = "read"
        return reply({"permission": permission, "role_name": repo.role_of(login), "user": shapes.user(repo, login)})

    def show_hook(self, repo: Repo, hook: Hook) -> Json:
        return {
            "id": hook.id,
            "type": "Repository",
            "name": "web",
            "active": hook.active,
            "events": list(hook.events),
            "config": {"url": hook.url, "content_type": "json"} | ({"secret": "********"} if hook.secret else {}),
            "last_response": {"code": hook.last_status},
            "created_at": utc_time(hook.created_at),
        }

    def configure_hook(self, ask: Ask, hook: Hook) -> None:
        """A new `config` replaces the old, secret and all."""
        if "config" in ask.fields or not hook.url:
            config = ask.fields.get("config")
            if not isinstance(config, dict) or not config.get("url"):
                raise Invalid("Config must contain URL for webhooks")
            if config.get("content_type") != "json":
                raise Invalid("The playground sends only the content_type json")
            hook.url, hook.secret, hook.mode = config["url"], config.get("secret", ""), "signature"
        hook.events = ask.fields.get("events", hook.events or ["push"])
        hook.active = ask.fields.get("active", hook.active)

    def _in_state(self, ask: Ask, pulls: list[Pull]) -> list[Pull]:
        state = ask.choice("state", "open", "closed", "all")
        return [pull for pull in pulls if state in ("all", shapes.state(pull))]

    async def list_pulls(self, ask: Ask) -> web.Response:
        """It has no filter for author or time, ignores a `head` with no owner, and lists by update oldest first."""
        base, head = ask.query.get("base"), ask.query.get("head", "")
        pulls = [
            pull
            for pull in self._in_state(ask, list(ask.repo.pulls.values()))
            if base in (None, pull.target) and (":" not in head or comes_from(pull, head))
        ]
        by_update = ask.choice("sort", "created", "updated") == "updated"
        ordered = in_order(ask, pulls, by_update, "asc" if by_update else "desc")
        return self.paged(ask, ordered, lambda pull: shapes.listed_pull(pull, pull.shown_head))

    async def list_issues(self, ask: Ask) -> web.Response:
        pulls = self._in_state(ask, matching(ask, author_key="creator"))
        by_update = ask.choice("sort", "created", "updated") == "updated"
        return self.paged(ask, in_order(ask, pulls, by_update), shapes.issue)

    async def get_issue(self, ask: Ask) -> web.Response:
        number = int(ask.part("number"))
        if any(number in pull.issues for pull in ask.repo.pulls.values()):
            url = f"{ask.repo.web_url}/issues/{number}"
            return reply({"id": number, "number": number, "title": f"Issue {number}", "state": "open", "html_url": url})
        return reply(shapes.issue(ask.pull))

    async def create_pull(self, ask: Ask) -> web.Response:
        pull = await self.new_pull(ask, lambda twin: Invalid(f"A pull request already exists for {twin.branch}."))
        return reply(await shapes.full_pull(pull, pull.head), 201)

    async def patch_pull(self, ask: Ask) -> web.Response:
        pull = await self.change_pull(ask)
        if (base := ask.optional_text("base")) and base != pull.target:
            await pull.retarget(base, self.forge.bot_login)
        return await self.get_pull(ask)

    def check_merge(self, ask: Ask) -> None:
        super().check_merge(ask)
        if ask.optional_text("sha") not in (None, ask.pull.head):
            raise Refused(409, "Head branch was modified. Review and try the merge again.")

    async def merge_pull(self, ask: Ask) -> web.Response:
        method = ask.optional_text("merge_method") or "merge"
        return await self.merge(ask, method, ask.optional_text("commit_title"), ask.optional_text("commit_message"))

    async def list_events(self, ask: Ask) -> web.Response:
        return self.paged(ask, [entry for event in ask.pull.log for entry in shapes.issue_events(event)], dict)

    async def list_timeline(self, ask: Ask) -> web.Response:
        return self.paged(ask, await shapes.timeline(ask.pull), dict)

    async def list_comments(self, kind: str, ask: Ask) -> web.Response:
        since = 0 if kind == "review" else ask.time("since")
        comments = [comment for comment in shapes.comments_of(ask.pull, kind) if int(comment.updated_at) >= since]
        return self.paged(ask, comments, shapes.note)

    async def create_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.note(await self.new_comment(ask)), 201)

    async def get_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.note(ask.comment))

    async def patch_comment(self, ask: Ask) -> web.Response:
        return reply(shapes.note(await self.change_comment(ask)))

    async def create_label(self, ask: Ask) -> web.Response:
        [name] = _label_names([ask.text("name")])
        return self.new_label(ask, name, ask.optional_text("color") or "ededed")

    async def list_labels(self, ask: Ask) -> web.Response:
        return self.paged(ask, shapes.labels(ask.pull), dict)

    async def add_labels(self, ask: Ask) -> web.Response:
        ask.require_role("report")
        for name in _label_names(ask.fields.get("labels", ask.json)):
            await ask.pull.add_label(name, self.forge.bot_login)
        return reply(shapes.labels(ask.pull))

    async def remove_label(self, ask: Ask) -> web.Response:
        ask.require_role("report")
        if (name := ask.part("name")) not in ask.pull.labels:
            raise Refused(404, "Label does not exist")
        await ask.pull.remove_label(name, self.forge.bot_login)
        return reply(shapes.labels(ask.pull))


def _label_names(sent: object) -> list[str]:
    if not isinstance(sent, list) or not all(isinstance(name, str) and 0 < len(name) <= LONGEST_LABEL for name in sent):
        raise Invalid("labels is invalid")
    return sent
