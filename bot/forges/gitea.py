"""Where Gitea differs from GitHub."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import ClassVar

from bot.forges.base import MergeOrder, Refused, Unavailable
from bot.forges.gitea_timeline import parse_push_details, read_timeline
from bot.forges.github import GitHub, issue_path
from bot.forges.http import USER_AGENT, Reply, segment
from bot.forges.paging import PAGE_SIZE, Page
from bot.forges.rest import LABEL_COLOUR, Query, oldest_first, pull_path, read_comment, repo_path, with_query
from bot.forges.shapes import Json
from handlers.facts import Comment, Event, Happening, PullRequest

OPENING_SECONDS = 10
CHECK_PAUSES = (0.2, 0.4, 0.8, 1.6, 3.2)


class Gitea(GitHub):
    logs_pushes = True
    """A force push or a retarget erases the pushes before it, but leaves one of its own."""
    hook_events = (
        "pull_request",
        "pull_request_comment",
        "pull_request_label",
        "pull_request_review",
        "pull_request_sync",
        "push",
    )
    comment_events = ("pull_request_approved", "pull_request_rejected", "pull_request_comment")
    label_actions = ("label_updated", "label_cleared")
    push_action = "synchronized"
    author_filter = "created_by"
    newest_change_first: ClassVar[Query] = {"sort": "recentupdate"}
    _page_size = 0

    def meaning(self, reply: Reply) -> int:
        # Gitea's answer to a merge while it is still looking for conflicts.
        return 503 if reply.status == 405 and "try again later" in reply.reason else super().meaning(reply)

    async def wait_to_write(self, *, merging: bool = False) -> None:
        """Gitea has no secondary limits."""

    async def _send_get(self, path: str, query: Query) -> Reply:
        """gidgethub would not show the `X-Total-Count` header."""
        headers = {"Authorization": f"token {self.settings.token.get_secret_value()}", "User-Agent": USER_AGENT}
        return await self.http.request("GET", self.settings.api_url + with_query(path, query), headers)

    async def _request_page(self, path: str, query: Query, number: int) -> Reply:
        if not self._page_size:
            self._page_size = min(PAGE_SIZE, (await self.call("GET", "/settings/api"))["max_response_items"].integer)
        return await self._send_get(path, {**query, "limit": self._page_size, "page": number})

    async def page(self, path: str, query: Query, number: int) -> Page:
        """Only some lists have a Link header, but all have a total."""
        reply = await self._request_page(path, query, number)
        items, total = reply.json.items, reply.count("X-Total-Count")
        more = len(items) == self._page_size if total is None else number * self._page_size < total
        return Page(items, more, len(reply.body), total)

    async def _get_unpaged_list(self, path: str) -> list[Json]:
        """For a list that takes no `page` up to v29. If a later release cuts it, its total shows that."""
        reply = await self._send_get(path, {})
        items, total = reply.json.items, reply.count("X-Total-Count")
        if total is not None and len(items) < total:
            raise Unavailable(f"GET {path}: the reply has {len(items)} of {total} entries")
        return items

    async def _get_timeline_page(self, path: str, number: int) -> Page:
        reply = await self._request_page(path, {}, number)
        # An empty page is `null`, and no header says whether more follow.
        return Page(reply.json.items_if_any, True, len(reply.body))

    async def _get_pull_and_timeline(self, repo: str, number: int) -> tuple[PullRequest, list[Json]]:
        item = await self.call("GET", pull_path(repo, number))
        fetch_page = partial(self._get_timeline_page, f"{issue_path(repo, number)}/timeline")
        return self.read_pull(item), oldest_first(await read_timeline(fetch_page, item))

    async def comments(self, repo: str, number: int) -> list[Comment]:
        """Only the timeline shows edits to a review. All of these take their ids from one sequence."""
        items = await self._get_unpaged_list(f"{issue_path(repo, number)}/comments")
        reviews_path = f"{pull_path(repo, number)}/reviews"
        reviews = await self.listing(reviews_path).unshifted()
        if any(review["state"].text != "REQUEST_REVIEW" for review in reviews):
            _, entries = await self._get_pull_and_timeline(repo, number)
            items += [entry for entry in entries if entry["type"].text == "review"]
        for review in reviews:
            if review["state"].text != "PENDING" and review["comments_count"].integer:
                items += await self._get_unpaged_list(f"{reviews_path}/{review['id'].integer}/comments")
        return [read_comment(item) for item in oldest_first(items) if item["body"]]

    async def log_entries(self, repo: str, number: int) -> list[Json]:
        pull, entries = await self._get_pull_and_timeline(repo, number)
        first = next((entry for entry in entries if entry["type"].text in ("pull_push", "comment", "review")), None)
        # A force push erases the pushes before it, and lists the PR's commits again as if they were another.
        forced = max((entry["id"].integer for entry in entries if _is_push(entry, forced=True)), default=0)

        def is_no_real_push(entry: Json) -> bool:
            return entry["id"].integer < forced or (entry is first and _came_with_opening(entry, pull))

        return [entry for entry in entries if not (_is_push(entry, forced=False) and is_no_real_push(entry))]

    async def history(self, repo: str, number: int) -> list[Event]:
        """A retarget replaces all pushes by one, under the name of whoever retargeted, who pushed nothing."""
        events = await super().history(repo, number)
        for index, (before, event) in enumerate(pairwise(events), start=1):
            if (before.what, event.what, before.by) == (Happening.RETARGET, Happening.PUSH, event.by):
                events[index] = replace(event, by="")
        return events

    def read_events(self, entry: Json) -> list[Event]:
        at, by = entry["created_at"].time, entry["user"]["login"].text
        match entry["type"].text:
            case "label" if entry["body"].text == "1" and entry["label"]:
                return [Event(Happening.LABEL_ADDED, at, by, label=entry["label"]["name"].name)]
            case "pull_push":
                commits = tuple(commit.name for commit in parse_push_details(entry)["commit_ids"].items_if_any)
                # A force push names the old head, then the new.
                return [Event(Happening.PUSH, at, by, commits[-1:] if _is_push(entry, forced=True) else commits)]
            case "change_target_branch":
                return [Event(Happening.RETARGET, at, by)]
        return []

    async def add_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        if missing := await self._attach(repo, number, set(labels)):
            for name in sorted(missing):
                await self.call("POST", f"{repo_path(repo)}/labels", {"name": name, "color": f"#{LABEL_COLOUR}"})
            if ignored := await self._attach(repo, number, missing):
                raise Refused(400, f"Gitea did not take the labels {', '.join(sorted(ignored))}")

    async def _attach(self, repo: str, number: int, labels: set[str]) -> set[str]:
        """Returns the names that Gitea does not know, which it passes over in silence."""
        if not labels:
            return labels
        attached = await self.call("POST", f"{issue_path(repo, number)}/labels", {"labels": sorted(labels)})
        return labels - {label["name"].name for label in attached.items}

    async def remove_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        path = f"{issue_path(repo, number)}/labels"
        for label in await self._get_unpaged_list(path) if labels else ():
            if label["name"].name in labels:
                await self.call("DELETE", f"{path}/{label['id'].integer}")

    async def prepare_merge(self, repo: str, pull: PullRequest) -> None:
        """After a push to either branch, Gitea refuses to merge until it has looked for conflicts."""
        for pause in CHECK_PAUSES:
            if (await self.call("GET", pull_path(repo, pull.number)))["mergeable"].flag:
                return
            await asyncio.sleep(pause)

    async def merge(self, repo: str, number: int, order: MergeOrder) -> None:
        fields = {
            "Do": order.method,
            "head_commit_id": order.head,
            "MergeTitleField": order.title,
            "MergeMessageField": order.message,
        }
        await self.call("POST", f"{pull_path(repo, number)}/merge", fields)

    def hook_settings(self, url: str, secret: str) -> dict[str, object]:
        return super().hook_settings(url, secret) | {"type": "gitea"}

    async def update_hook(self, hooks_path: str, hook_id: str, fields: Mapping[str, object]) -> None:
        """An edit leaves the secret as it was."""
        await self.call("POST", hooks_path, fields)
        await self.call("DELETE", f"{hooks_path}/{segment(hook_id)}")


def _is_push(entry: Json, *, forced: bool) -> bool:
    return entry["type"].text == "pull_push" and bool(parse_push_details(entry)["is_force_push"].flag) == forced


def _came_with_opening(entry: Json, pull: PullRequest) -> bool:
    """A PR that is opened with no commits has no such entry, and then its first push is a real one."""
    return entry["user"]["login"].text == pull.author and entry["created_at"].time - pull.created_at <= OPENING_SECONDS
