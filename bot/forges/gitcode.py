"""GitCode: Gitee's paths over an engine like GitLab's, whose webhooks it keeps."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from bot.forges import webhooks
from bot.forges.base import Delivery, MergeOrder, Refused, Rights, Topic, Unavailable
from bot.forges.http import Reply
from bot.forges.rest import pull_path, read_pull
from bot.forges.shapes import Json
from bot.forges.v5 import V5Forge, merge_fields
from handlers.facts import Event, Happening, Obstacle, PullRequest, State

DEVELOPER, MAINTAINER, OWNER = 30, 40, 50
OBSTACLES = {
    "resolve_discussion_passed": Obstacle.DISCUSSIONS,
    "approval_reviewers_required_passed": Obstacle.NATIVE_REVIEW,
    "approval_approvers_required_passed": Obstacle.NATIVE_REVIEW,
    "approval_testers_required_passed": Obstacle.NATIVE_TEST,
    "ci_state_passed": Obstacle.PIPELINE,
    "non_ff_passed": Obstacle.FAST_FORWARD,
    "all_depend_merge_request_merged_passed": Obstacle.DEPENDENCY,
    "merged_by_user_passed": Obstacle.BOT_RIGHTS,
    "merge_by_self_passed": Obstacle.BOT_RIGHTS,
}
BAD_TOKEN = re.compile(r"token not found|private-token, required", re.IGNORECASE)
THROTTLED = re.compile(r"rate.?limit|too many requests|limited account|threshold:|频繁|限流", re.IGNORECASE)
PUSH = re.compile(r"added (\d{1,9}) (?:new )?commits?\b(?:, force_push=\w+)?[,:\s]*")
COMMIT_LINE = re.compile(r"\s*(?:[*-] )?([0-9a-f]{7,40}) - ")


class GitCode(V5Forge):
    logs_pushes = True
    label_limit = 50

    def meaning(self, reply: Reply) -> int:
        code = reply.json["error_code"]
        if not code and reply.status < 400:
            return reply.status
        status = int(str(code.value)) if re.fullmatch(r"[45]\d\d", str(code.value)) else reply.status
        if 429 in (status, reply.status) or (status == 403 and THROTTLED.search(reply.reason)):
            return 429
        if BAD_TOKEN.search(reply.reason):
            return 401
        # The firewall and the gateway answer without having asked the forge.
        from_outside = status == 418 or str(code.value).startswith("APIG") or (status in (403, 404) and not reply.json)
        return 502 if status < 400 or from_outside else status

    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> None:
        if self.settings.webhook_mode == "password":
            webhooks.require_same(headers.get("x-gitcode-token", ""), secret)
        else:
            webhooks.require_signed_body(headers.get("x-gitcode-signature-256", ""), secret, body)

    def read_delivery(self, headers: Mapping[str, str], hook: Json) -> Delivery | None:
        repo = webhooks.repository(hook["project"]["path_with_namespace"])
        match hook["object_kind"].text:
            case "merge_request":
                return _pull_delivery(repo, hook, signed=self.settings.webhook_mode == "signature")
            case "note":
                return _note_delivery(repo, hook)
            case "push" if webhooks.is_branch(hook["ref"]):
                return Delivery(Topic.BRANCH, repo, sender=hook["user_username"].text)
        return None

    def head_ref(self, number: int) -> str:
        return f"refs/merge-requests/{number}/head"

    def read_pull(self, item: Json) -> PullRequest:
        checks = item["mergeable_state"]
        return read_pull(
            item,
            source_gone=not item["head"]["sha"] or checks["branch_missing_passed"].flag is False,
            obstacles=[obstacle for check, obstacle in OBSTACLES.items() if checks[check].flag is False],
        )

    async def log_entries(self, repo: str, number: int) -> list[Json]:
        return await self.listing(f"{pull_path(repo, number)}/operate_logs", {"sort": "asc"}).everything()

    def read_events(self, entry: Json) -> list[Event]:
        """Wording counts only at the start: further on, an entry can quote a title."""
        action, content = (entry["action"] or entry["action_type"]).text, entry["content"].text.lstrip()
        at, by = entry["created_at"].time, entry["user"]["login"].text
        if action in ("title", "description"):
            return []
        if content.startswith("add label "):
            names = content.removeprefix("add label ").split(", ")
            return [Event(Happening.LABEL_ADDED, at, by, label=name) for name in names]
        if action == "commit" or PUSH.match(content):
            return [Event(Happening.PUSH, at, by, _pushed_commits(content))]
        if action == "target_branch" or re.match(r"changed (the )?target branch", content):
            return [Event(Happening.RETARGET, at, by)]
        return []

    async def add_comment(self, repo: str, number: int, body: str) -> str | None:
        # The reply's `id` is the thread's, which cannot be edited.
        return (await self.call("POST", f"{pull_path(repo, number)}/comments", {"body": body}))["note_id"].text or None

    async def add_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        if labels:
            await self.call("POST", f"{pull_path(repo, number)}/labels", sorted(labels))

    async def close(self, repo: str, number: int) -> None:
        # This call has been seen to work and answer with an error.
        with suppress(Unavailable):
            await super().close(repo, number)
        if (await self.pull(repo, number)).state is State.OPEN:
            raise Unavailable(f"{repo}!{number} is still open after the call to close it")

    async def duplicate_pull(self, repo: str, source: str, target: str, refusal: Refused) -> int | None:
        named = re.findall(r"!(\d{1,9})", refusal.reason)
        return int(named[-1]) if refusal.status == 409 and named else None

    async def merge(self, repo: str, number: int, order: MergeOrder) -> None:
        # Sources disagree on how to ask for a squash, so both forms go. `sha` is not known to be honoured.
        fields = merge_fields(order) | {"squash": order.method == "squash", "sha": order.head}
        if order.method == "squash":
            fields["squash_commit_message"] = f"{order.title}\n\n{order.message}".strip()
        self.require_merged(await self.call("PUT", f"{pull_path(repo, number)}/merge", fields))

    def read_rights(self, member: Json) -> Rights:
        if not member["access_level"]:
            return super().read_rights(member)
        # `permission` says "write" even for a Reporter.
        level = member["access_level"].integer
        return Rights(label=level >= DEVELOPER, merge=level >= MAINTAINER, admin=level >= OWNER)


def _pushed_commits(content: str) -> tuple[str, ...]:
    """A subject is the pusher's own text, so an id counts only at the start of a line."""
    if not (heading := PUSH.match(content)):
        return ()
    listed = content[heading.end() :]
    lines = listed.split("<li>") if listed.startswith("<ul>") else listed.split("\n")
    commits = tuple(found[1] for line in lines if (found := COMMIT_LINE.match(line)))
    return commits if len(commits) <= int(heading[1]) else ()


def _pull_delivery(repo: str, hook: Json, *, signed: bool) -> Delivery:
    pull, sender, changes = hook["object_attributes"], hook["user"]["username"].text, hook["changes"]
    number, action, head = webhooks.pull_number(pull["iid"]), pull["action"].text, pull["last_commit"]["id"]
    reasons = (pull["update_reason"].text, pull["act_desc"].text)
    if pull["state"].text in ("merged", "closed"):
        return Delivery(Topic.PULL, repo, number, sender)
    if action == "open":
        return Delivery(Topic.PULL, repo, number, sender, opened_at_head=head.commit if signed else "")
    if pull["oldrev"] or "source update" in reasons or "source_branch_changed" in reasons:
        push = webhooks.push_event(head, webhooks.time_or_now(pull["updated_at"]), sender if signed else "")
        return Delivery(Topic.PULL, repo, number, sender, push=push)
    if changes["target_branch"]["previous"]:
        retarget = Event(Happening.RETARGET, webhooks.time_or_now(pull["updated_at"]))
        return Delivery(Topic.PULL, repo, number, sender, retarget=retarget)
    relabelled = changes["labels"] or any("label" in reason for reason in reasons)
    labels_alone = action == "update" and relabelled and not (changes["target_branch"] or changes["title"])
    return Delivery(Topic.LABELS if labels_alone else Topic.PULL, repo, number, sender)


def _note_delivery(repo: str, hook: Json) -> Delivery | None:
    note = hook["object_attributes"]
    if note["noteable_type"].text != "MergeRequest" or note["system"].flag:
        return None
    in_url = re.search(r"/(?:merge_requests|pulls?)/(\d+)(?:[#?]|$)", note["url"].text)
    number = webhooks.pull_number(hook["merge_request"]["iid"] or note["noteable_iid"] or Json(in_url and in_url[1]))
    return Delivery(Topic.COMMENT, repo, number, hook["user"]["username"].text, note["note"].text)
