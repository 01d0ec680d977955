"""What GitCode took over from Gitee's API v5: paths, paging and the management of webhooks."""

import json
from collections.abc import Collection
from datetime import UTC, datetime

from bot.forges.base import Hook, MergeOrder
from bot.forges.http import USER_AGENT, Reply, segment
from bot.forges.paging import PAGE_SIZE, Page
from bot.forges.rest import (
    Query,
    RestForge,
    oldest_first,
    pull_path,
    read_comment,
    repo_path,
    unless_absent,
    with_query,
)
from bot.forges.shapes import Json
from handlers.facts import Comment, PullRequest

HOOK_EVENTS = ("merge_requests_events", "note_events", "push_events")


def merge_fields(order: MergeOrder) -> dict[str, object]:
    return {"merge_method": order.method, "title": order.title, "description": order.message}


class V5Forge(RestForge):
    async def _request(self, method: str, path: str, body: object = None) -> Reply:
        headers = {
            "Accept": "application/json",
            "Authorization": f"Bearer {self.settings.token.get_secret_value()}",
            "User-Agent": USER_AGENT,
        }
        if body is not None:
            headers["Content-Type"] = "application/json"
        data = b"" if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        return await self.http.request(method, self.settings.api_url + path, headers, data)

    async def call(self, method: str, path: str, body: object = None) -> Json:
        return (await self._request(method, path, body)).json

    async def page(self, path: str, query: Query, number: int) -> Page:
        reply = await self._request("GET", with_query(path, {**query, "per_page": PAGE_SIZE, "page": number}))
        items, pages = reply.json.items, reply.count("total_page")
        more = number < pages if pages else len(items) == PAGE_SIZE
        return Page(items, more, len(reply.body), reply.count("total_count"))

    def since_filter(self, since: int) -> Query:
        # A second early, in case the filter leaves out its own bound.
        return {"since": datetime.fromtimestamp(since - 1, UTC).isoformat()}

    async def comments(self, repo: str, number: int) -> list[Comment]:
        threads = await self.listing(f"{pull_path(repo, number)}/comments", {"direction": "desc"}).unshifted()
        replies = [reply for thread in threads for reply in thread["reply"].items_if_any]
        return [read_comment(item) for item in oldest_first(threads + replies)]

    async def has_linked_issue(self, repo: str, pull: PullRequest) -> bool:
        return bool((await self.listing(f"{pull_path(repo, pull.number)}/issues").fetch(1)).items)

    async def has_merged_pull(self, repo: str, author: str) -> bool:
        listing = self.listing(f"{repo_path(repo)}/pulls", {"state": "merged", "author": author})
        return await self.any_merged(listing, author)

    async def edit_comment(self, repo: str, comment_id: str, body: str) -> None:
        await self.call("PATCH", f"{repo_path(repo)}/pulls/comments/{segment(comment_id)}", {"body": body})

    async def remove_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        if not labels:
            return
        with unless_absent():
            await self.call("DELETE", f"{pull_path(repo, number)}/labels/{','.join(map(segment, sorted(labels)))}")
            return
        # One absent label may have failed the call for the others too.
        for label in sorted(labels) if len(labels) > 1 else ():
            await self.remove_labels(repo, number, [label])

    def read_hook(self, item: Json) -> Hook:
        return Hook(item["url"].name, all(item[event].flag for event in HOOK_EVENTS))

    def hook_settings(self, url: str, secret: str) -> dict[str, object]:
        signed = self.settings.webhook_mode == "signature"
        return {"url": url, "encryption_type": int(signed), "password": secret} | dict.fromkeys(HOOK_EVENTS, True)
