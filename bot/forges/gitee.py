"""Gitee. Its signature does not cover a webhook's body, so a delivery never proves who pushed."""

import base64
import hmac
import re
import time
from collections.abc import Collection, Mapping
from urllib.parse import unquote

from bot.forges import webhooks
from bot.forges.base import Delivery, Forged, MergeOrder, Refused, Topic, Unavailable
from bot.forges.http import Reply
from bot.forges.rest import LABEL_COLOUR, pull_path, read_pull, repo_path
from bot.forges.shapes import Json
from bot.forges.v5 import V5Forge, merge_fields
from handlers.facts import Event, Happening, Obstacle, PullRequest

SIGNATURE_SECONDS = 3600
GATES = {"assignees": Obstacle.NATIVE_REVIEW, "testers": Obstacle.NATIVE_TEST}
BAD_TOKEN = re.compile(r"token|unauthorized|登录", re.IGNORECASE)
LABELS_ADDED = re.compile(r"添加了标签\s+(.+)|添加了\s+(.+)\s标签$")
PUSHED = re.compile(r"(强制)?推送了|(force[- ])?pushed\b", re.IGNORECASE)
RETARGETED = re.compile(r"(修改了|更改了|将)\s*目标分支|changed (the )?target branch", re.IGNORECASE)


class Gitee(V5Forge):
    logs_pushes = False
    label_limit = 20

    def meaning(self, reply: Reply) -> int:
        if reply.status == 403 and "rate limit exceeded" in reply.reason.lower():
            return 429
        # Gitee also says 401 where the account lacks a right.
        if reply.status == 401 and reply.json["message"] and not BAD_TOKEN.search(reply.reason):
            return 403
        return reply.status

    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> None:
        given = headers.get("x-gitee-token", "")
        if self.settings.webhook_mode == "password":
            webhooks.require_same(given, secret)
            return
        signed = webhooks.as_bytes(f"{headers.get('x-gitee-timestamp', '')}\n{secret}")
        signature = base64.b64encode(hmac.digest(webhooks.as_bytes(secret), signed, "sha256")).decode()
        webhooks.require_same(unquote(given), signature)
        if _sent_at(headers) is None:
            raise Forged("the timestamp is more than an hour from this machine's clock")

    def read_delivery(self, headers: Mapping[str, str], hook: Json) -> Delivery | None:
        if headers.get("x-gitee-ping", "").lower() == "true":
            return None
        repo, sender = webhooks.repository(hook["repository"]["path_with_namespace"]), hook["sender"]["login"].text
        pull = hook["pull_request"]
        match headers.get("x-gitee-event"):
            case "Push Hook" if webhooks.is_branch(hook["ref"]):
                return Delivery(Topic.BRANCH, repo, sender=sender)
            case "Note Hook" if hook["noteable_type"].text == "PullRequest":
                number = webhooks.pull_number(pull["number"])
                return Delivery(Topic.COMMENT, repo, number, sender, hook["comment"]["body"].text)
            case "Merge Request Hook":
                number = webhooks.pull_number(pull["number"] or hook["number"])
                change = hook["action_desc"].text if hook["action"].text == "update" else ""
                # The PR's `updated_at` can still be that of the change before this push.
                push = webhooks.push_event(pull["head"]["sha"], _sent_at(headers) or int(time.time()))
                if change == "target_branch_changed":
                    return Delivery(Topic.PULL, repo, number, sender, retarget=Event(Happening.RETARGET, push.at))
                topic = Topic.LABELS if change == "update_label" else Topic.PULL
                return Delivery(topic, repo, number, sender, push=push if change == "source_branch_changed" else None)
        return None

    def head_ref(self, number: int) -> str:
        return f"refs/pull/{number}/head"

    def read_pull(self, item: Json) -> PullRequest:
        gated = item["can_merge_check"].flag is False and not self.settings.clear_native_gates
        return read_pull(
            item,
            source_gone=not item["head"]["repo"] or not item["head"]["sha"],
            obstacles=[obstacle for role, obstacle in GATES.items() if gated and _lacks_passes(item, role)],
        )

    async def _perhaps_paged(self, path: str, query: Mapping[str, str | int] = {}) -> list[Json]:
        """These lists are documented as unpaged, and may well give every page the same answer."""
        found: dict[str, Json] = {}
        async for page in self.listing(path, query).pages_to_keep():
            before = len(found)
            found |= {item["id"].name: item for item in page.items}
            if len(found) == before:
                if len(found) < (page.total or 0):
                    raise Unavailable(f"GET {path}: the pages have {len(found)} of {page.total} entries")
                break
        return list(found.values())

    async def log_entries(self, repo: str, number: int) -> list[Json]:
        return await self._perhaps_paged(f"{pull_path(repo, number)}/operate_logs", {"sort": "asc"})

    def read_events(self, entry: Json) -> list[Event]:
        """Wording counts only at the start: further on, an entry can quote a title."""
        action, content = entry["action_type"].text, re.sub(r"<[^<>]*>", " ", entry["content"].text).strip()
        at, by = entry["created_at"].time, entry["user"]["login"].text
        if added := LABELS_ADDED.match(content):
            names = re.findall(r"[^\s,]+", added[1] or added[2])
            return [Event(Happening.LABEL_ADDED, at, by, label=name) for name in names]
        if "push" in action or "source_branch_changed" in action or PUSHED.match(content):
            return [Event(Happening.PUSH, at, by)]
        if "target_branch" in action or RETARGETED.match(content):
            return [Event(Happening.RETARGET, at, by)]
        return []

    async def get_committer_logins(self, repo: str, number: int) -> dict[str, str]:
        commits = (await self.listing(f"{pull_path(repo, number)}/commits").fetch(1)).items
        return {
            commit["commit"]["committer"]["email"].text.lower(): commit["committer"]["login"].text.lower()
            for commit in commits
        }

    async def repository_labels(self, repo: str) -> set[str]:
        return {label["name"].name for label in await self._perhaps_paged(f"{repo_path(repo)}/labels")}

    async def add_comment(self, repo: str, number: int, body: str) -> str | None:
        return (await self.call("POST", f"{pull_path(repo, number)}/comments", {"body": body}))["id"].text or None

    async def add_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        if not (missing := await self._attach(repo, number, set(labels))):
            return
        refusals = {}
        for name in sorted(missing - await self.repository_labels(repo)):
            try:
                await self.call("POST", f"{repo_path(repo)}/labels", {"name": name, "color": LABEL_COLOUR})
            except Refused as refusal:
                refusals[name] = refusal
        ignored = await self._attach(repo, number, missing - refusals.keys())
        if refusals:
            first = next(iter(refusals.values()))
            raise Refused(first.status, f"create the labels {', '.join(refusals)} by hand: {first.reason}")
        if ignored:
            raise Refused(400, f"Gitee did not take the labels {', '.join(sorted(ignored))}")

    async def _attach(self, repo: str, number: int, labels: set[str]) -> set[str]:
        """Returns those that did not stick. An unknown label may fail the call, or be passed over in silence."""
        if not labels:
            return labels
        path = f"{pull_path(repo, number)}/labels"
        try:
            reply = await self.call("POST", path, sorted(labels))
        except Refused as refusal:
            if refusal.status in (400, 404, 422):
                return labels
            raise
        if labels <= {label["name"].text for label in (reply.items if isinstance(reply.value, list) else [reply])}:
            return set()
        return labels - {label["name"].name for label in await self.listing(path).everything()}

    async def duplicate_pull(self, repo: str, source: str, target: str, refusal: Refused) -> int | None:
        link = re.search(r"已存在相同源分支.*?/pulls/(\d{1,9})", refusal.reason)
        return int(link[1]) if link else None

    async def prepare_merge(self, repo: str, pull: PullRequest) -> None:
        if self.settings.clear_native_gates:
            await self.call("PATCH", pull_path(repo, pull.number), {f"{role}_number": 0 for role in GATES})

    async def merge(self, repo: str, number: int, order: MergeOrder) -> None:
        self.require_merged(await self.call("PUT", f"{pull_path(repo, number)}/merge", merge_fields(order)))


def _sent_at(headers: Mapping[str, str]) -> int | None:
    """None unless it is recent."""
    stamp = headers.get("x-gitee-timestamp", "")
    seconds = int(stamp) // 1000 if re.fullmatch(r"[0-9]{1,15}", stamp) else 0
    return seconds if abs(time.time() - seconds) <= SIGNATURE_SECONDS else None


def _lacks_passes(pull: Json, role: str) -> bool:
    needed = pull[f"{role}_number"]
    return bool(needed) and needed.integer > sum(bool(person["accept"].flag) for person in pull[role].items_if_any)
