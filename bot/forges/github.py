"""GitHub, with a personal access token."""

import asyncio
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import ClassVar

import aiohttp

from bot.forges import webhooks
from bot.forges.base import Delivery, Hook, MergeOrder, Refused, Rights, Topic, Unavailable
from bot.forges.budget import Budget
from bot.forges.github_api import Api, WritePace
from bot.forges.http import Reply, segment
from bot.forges.paging import PAGE_SIZE, Page
from bot.forges.rest import (
    Query,
    RestForge,
    oldest_first,
    pull_path,
    read_account_id,
    read_comment,
    read_pull,
    repo_path,
    unless_absent,
    with_query,
)
from bot.forges.settings import ForgeSettings
from bot.forges.shapes import Json
from handlers.facts import Comment, Event, Happening, PullRequest

MOST_ISSUES_TRIED = 5
CLOSING_WORD = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+"
REVIEW_EDITS = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on PullRequestReview { id lastEditedAt } } }"


def issue_path(repo: str, number: int) -> str:
    return f"{repo_path(repo)}/issues/{number}"


class GitHub(RestForge):
    logs_pushes = False
    label_limit = 50
    hook_events: ClassVar[tuple[str, ...]] = (
        "issue_comment",
        "pull_request",
        "pull_request_review",
        "pull_request_review_comment",
        "push",
    )
    comment_events: ClassVar[tuple[str, ...]] = ("pull_request_review", "pull_request_review_comment")
    label_actions: ClassVar[tuple[str, ...]] = ("labeled", "unlabeled")
    push_action: ClassVar[str] = "synchronize"
    author_filter: ClassVar[str] = "creator"

    def __init__(self, settings: ForgeSettings, session: aiohttp.ClientSession, budget: Budget) -> None:
        super().__init__(settings, session, budget)
        self.api, self._pace = Api(self.http), WritePace()

    def meaning(self, reply: Reply) -> int:
        spent = reply.count("X-RateLimit-Remaining") == 0 or "Retry-After" in reply.headers
        return 429 if reply.status == 403 and (spent or "rate limit" in reply.reason.lower()) else reply.status

    async def wait_to_write(self, *, merging: bool = False) -> None:
        await asyncio.sleep(self._pace.book(time.monotonic(), merging=merging))

    async def call(self, method: str, path: str, body: object = None) -> Json:
        if method != "GET":
            await self.wait_to_write()
        return (await self.api.send(method, path, body))[0]

    async def page(self, path: str, query: Query, number: int) -> Page:
        reply, more = await self.api.send("GET", with_query(path, {**query, "per_page": PAGE_SIZE, "page": number}))
        # gidgethub does not show the reply's own size.
        return Page(reply.items, more, len(repr(reply.value)))

    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> None:
        webhooks.require_signed_body(headers.get("x-hub-signature-256", ""), secret, body)

    def read_delivery(self, headers: Mapping[str, str], hook: Json) -> Delivery | None:
        repo, sender = webhooks.repository(hook["repository"]["full_name"]), hook["sender"]["login"].text
        event = headers.get("x-github-event")
        if event == "push" and webhooks.is_branch(hook["ref"]):
            return Delivery(Topic.BRANCH, repo, sender=sender)
        if event == "pull_request":
            return self._pull_delivery(repo, sender, hook)
        if event in self.comment_events or (event == "issue_comment" and hook["issue"]["pull_request"]):
            number = webhooks.pull_number((hook["issue"] or hook["pull_request"])["number"])
            said = hook["comment"] or hook["review"]
            return Delivery(Topic.COMMENT, repo, number, sender, (said["body"] or said["content"]).text)
        return None

    def _pull_delivery(self, repo: str, sender: str, hook: Json) -> Delivery:
        pull, action = hook["pull_request"], hook["action"].text
        number, head = webhooks.pull_number(pull["number"]), hook["after"] or pull["head"]["sha"]
        if action == self.push_action:
            push = webhooks.push_event(head, webhooks.time_or_now(pull["updated_at"]), sender)
            return Delivery(Topic.PULL, repo, number, sender, push=push)
        if action == "edited" and (hook["changes"]["base"] or hook["changes"]["ref"]):
            retarget = Event(Happening.RETARGET, webhooks.time_or_now(pull["updated_at"]))
            return Delivery(Topic.PULL, repo, number, sender, retarget=retarget)
        topic = Topic.LABELS if action in self.label_actions else Topic.PULL
        return Delivery(topic, repo, number, sender, opened_at_head=head.commit if action == "opened" else "")

    def head_ref(self, number: int) -> str:
        return f"refs/pull/{number}/head"

    def read_pull(self, item: Json) -> PullRequest:
        return read_pull(item, source_gone=not item["head"]["repo"])

    async def comments(self, repo: str, number: int) -> list[Comment]:
        plain = await self.listing(f"{issue_path(repo, number)}/comments").unshifted()
        on_lines = await self.listing(f"{pull_path(repo, number)}/comments").unshifted()
        found = [read_comment(item) for item in oldest_first(plain)]
        found += [read_comment(item, "line-") for item in oldest_first(on_lines)]
        return sorted(found + await self._review_bodies(repo, number), key=lambda comment: comment.created_at)

    async def _review_bodies(self, repo: str, number: int) -> list[Comment]:
        reviews = await self.listing(f"{pull_path(repo, number)}/reviews").unshifted()
        # A dismissed review counts as deleted, which withdraws a vote in it.
        standing = [review for review in reviews if review["state"].text != "DISMISSED"]
        written = [review for review in standing if review["submitted_at"] and review["body"]]
        unedited = await self._unedited_reviews([review["node_id"].name for review in written])
        return [
            Comment(
                f"review-{review['id'].integer}",
                review["user"]["login"].text,
                review["body"].text,
                review["submitted_at"].time,
                review["node_id"].name not in unedited,
                author_id=read_account_id(review["user"]),
            )
            for review in written
        ]

    async def _unedited_reviews(self, node_ids: list[str]) -> set[str]:
        """An edit must never grant a vote, and only GraphQL shows one. Without it, every review counts as edited."""
        unedited = set()
        url = self.settings.api_url.removesuffix("/v3") + "/graphql"
        with unless_absent():
            for start in range(0, len(node_ids), PAGE_SIZE):
                asked = node_ids[start : start + PAGE_SIZE]
                reply, _ = await self.api.send("POST", url, {"query": REVIEW_EDITS, "variables": {"ids": asked}})
                nodes = reply["data"]["nodes"].items
                if reply["errors"] or {node["id"].text for node in nodes} != set(asked):
                    raise Unavailable("GitHub did not say which reviews were edited")
                unedited |= {node["id"].text for node in nodes if not node["lastEditedAt"]}
        return unedited

    async def log_entries(self, repo: str, number: int) -> list[Json]:
        return await self.listing(f"{issue_path(repo, number)}/events").everything()

    def read_events(self, entry: Json) -> list[Event]:
        at, by = entry["created_at"].time, entry["actor"]["login"].text
        match entry["event"].text:
            case "labeled":
                return [Event(Happening.LABEL_ADDED, at, by, label=entry["label"]["name"].name)]
            case "head_ref_force_pushed":
                return [webhooks.push_event(entry["commit_id"], at, by)]
            case "base_ref_changed" | "automatic_base_change_succeeded":
                return [Event(Happening.RETARGET, at, by)]
        return []

    async def has_linked_issue(self, repo: str, pull: PullRequest) -> bool:
        """REST has no list of links, so this reads the description's closing keywords as the forge does."""
        name, host = re.escape(repo), re.escape(self.settings.web_url)
        link = rf"{CLOSING_WORD}(?:(?:{name})?#|{host}/{name}/issues/)([0-9]{{1,9}})\b"
        numbers = re.findall(link, re.sub(r"(?s)<!--.*?(?:-->|$)", "", pull.body), re.IGNORECASE)
        for number in list(dict.fromkeys(numbers))[:MOST_ISSUES_TRIED]:
            with unless_absent():
                issue = await self.call("GET", issue_path(repo, int(number)))
                if issue["number"].integer and not issue["pull_request"]:
                    return True
        return False

    async def has_merged_pull(self, repo: str, author: str) -> bool:
        # The list of PRs has no author filter, and search has a small quota of its own.
        listing = self.listing(f"{repo_path(repo)}/issues", {"state": "closed", self.author_filter: author})
        return await self.any_merged(listing, author)

    async def add_comment(self, repo: str, number: int, body: str) -> str | None:
        return (await self.call("POST", f"{issue_path(repo, number)}/comments", {"body": body}))["id"].text or None

    async def edit_comment(self, repo: str, comment_id: str, body: str) -> None:
        await self.call("PATCH", f"{repo_path(repo)}/issues/comments/{segment(comment_id)}", {"body": body})

    async def add_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        if labels:
            await self.call("POST", f"{issue_path(repo, number)}/labels", {"labels": sorted(labels)})

    async def remove_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        for label in sorted(labels):
            with unless_absent():
                await self.call("DELETE", f"{issue_path(repo, number)}/labels/{segment(label)}")

    async def duplicate_pull(self, repo: str, source: str, target: str, refusal: Refused) -> int | None:
        if "already exists" not in refusal.reason:
            return None
        query = {"state": "open", "head": f"{repo.partition('/')[0]}:{source}", "base": target}
        for item in await self.listing(f"{repo_path(repo)}/pulls", query).everything():
            ours = item["head"]["repo"]["full_name"].text.lower() == repo.lower()
            if ours and (item["head"]["ref"].text, item["base"]["ref"].text) == (source, target):
                return item["number"].integer
        return None

    async def prepare_merge(self, repo: str, pull: PullRequest) -> None:
        await self.wait_to_write(merging=True)

    async def merge(self, repo: str, number: int, order: MergeOrder) -> None:
        fields = {
            "sha": order.head,
            "merge_method": order.method,
            "commit_title": order.title,
            "commit_message": order.message,
        }
        self.require_merged((await self.api.send("PUT", f"{pull_path(repo, number)}/merge", fields))[0])

    def read_rights(self, member: Json) -> Rights:
        rights = super().read_rights(member)
        return replace(rights, label=rights.label or member["role_name"].text == "triage")

    def read_hook(self, item: Json) -> Hook:
        events = {event.text for event in item["events"].items_if_any}
        delivers = bool(item["active"].flag) and item["config"]["content_type"].text == "json"
        return Hook(item["config"]["url"].text, delivers and ("*" in events or events >= set(self.hook_events)))

    def hook_settings(self, url: str, secret: str) -> dict[str, object]:
        config = {"url": url, "content_type": "json", "secret": secret}
        return {"active": True, "events": self.hook_events, "config": config}
