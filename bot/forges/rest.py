"""What all four forges do alike, down to the paths."""

import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import ClassVar
from urllib.parse import quote, urlencode

import aiohttp

from bot.errors import UserError
from bot.forges.base import Delivery, Forge, Forged, Hook, Malformed, Refused, Rights, Unavailable
from bot.forges.budget import Budget
from bot.forges.http import Http, Reply, segment
from bot.forges.paging import Listing, Page
from bot.forges.settings import ForgeSettings
from bot.forges.shapes import Json, OddShape
from bot.forges.webhooks import is_private, lower_case
from handlers.facts import Comment, Event, Obstacle, PullRequest, State

Query = Mapping[str, str | int]

MOST_PULL_PAGES = 1000
LABEL_COLOUR = "ededed"
_STATES = {
    "open": State.OPEN,
    "opened": State.OPEN,
    # GitCode's state while a merge is under way.
    "locked": State.OPEN,
    "closed": State.CLOSED,
    "merged": State.MERGED,
}


def repo_path(repo: str) -> str:
    return "/repos/" + "/".join(map(segment, repo.split("/")))


def pull_path(repo: str, number: int) -> str:
    return f"{repo_path(repo)}/pulls/{number}"


def with_query(path: str, query: Query) -> str:
    return f"{path}?{urlencode(query, quote_via=quote)}" if query else path


@contextmanager
def unless_absent() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status not in (404, 410):
            raise


def read_account_id(user: Json) -> str:
    return (user["object_id"] or user["id"]).text


def read_pull(item: Json, *, source_gone: bool, obstacles: Iterable[Obstacle] = ()) -> PullRequest:
    if not (state := _STATES.get(item["state"].text)):
        raise item["state"].odd("a known state")
    title = item["title"].text
    return PullRequest(
        number=item["number"].integer,
        state=State.MERGED if state is State.CLOSED and item["merged_at"] else state,
        title=title,
        body=item["body"].text,
        author=item["user"]["login"].text,
        target=item["base"]["ref"].name,
        labels=frozenset(label["name"].name for label in item["labels"].items_if_any),
        draft=bool(item["draft"].flag or re.search(r"[\[【]WIP[\]】]|^\s*(WIP|Draft)[:：]", title, re.IGNORECASE)),
        created_at=item["created_at"].time,
        updated_at=item["updated_at"].time,
        source_gone=source_gone,
        obstacles=tuple(dict.fromkeys(obstacles)),
        author_id=read_account_id(item["user"]),
    )


def read_comment(item: Json, prefix: str = "") -> Comment:
    created_at = item["created_at"].time
    edited = bool(item["updated_at"]) and item["updated_at"].time != created_at
    return Comment(
        id=f"{prefix}{item['id'].integer}",
        author=item["user"]["login"].text,
        body=item["body"].text,
        created_at=created_at,
        edited=edited,
        edited_at=item["updated_at"].time if edited else 0,
        author_id=read_account_id(item["user"]),
    )


def oldest_first(items: Iterable[Json]) -> list[Json]:
    return sorted(items, key=lambda item: (item["created_at"].time, item["id"].integer))


class RestForge(Forge):
    newest_change_first: ClassVar[Query] = {"sort": "updated", "direction": "desc"}

    def __init__(self, settings: ForgeSettings, session: aiohttp.ClientSession, budget: Budget) -> None:
        super().__init__(settings, session, budget)
        self.http = Http(settings, session, budget, self.meaning)
        self._login = ""

    @abstractmethod
    def meaning(self, reply: Reply) -> int:
        """See `Http.meaning`."""

    @abstractmethod
    async def call(self, method: str, path: str, body: object = None) -> Json: ...

    @abstractmethod
    async def page(self, path: str, query: Query, number: int) -> Page: ...

    @abstractmethod
    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> None:
        """Header names are in lower case, here and in `read_delivery`."""

    @abstractmethod
    def read_delivery(self, headers: Mapping[str, str], hook: Json) -> Delivery | None: ...

    @abstractmethod
    def read_pull(self, item: Json) -> PullRequest: ...

    @abstractmethod
    def read_events(self, entry: Json) -> list[Event]: ...

    @abstractmethod
    def read_hook(self, item: Json) -> Hook: ...

    @abstractmethod
    def hook_settings(self, url: str, secret: str) -> dict[str, object]: ...

    @abstractmethod
    async def log_entries(self, repo: str, number: int) -> list[Json]: ...

    @abstractmethod
    async def duplicate_pull(self, repo: str, source: str, target: str, refusal: Refused) -> int | None:
        """The open PR on whose account a new one was refused."""

    def since_filter(self, since: int) -> Query:
        return {}

    def listing(self, path: str, query: Mapping[str, str | int] = {}) -> Listing:
        async def fetch(number: int) -> Page:
            with unless_absent():
                return await self.page(path, query, number)
            raise Unavailable(f"GET {path}: not found, or hidden from the bot's account")

        return Listing(fetch)

    def delivery(self, headers: Mapping[str, str], body: bytes) -> Delivery | None:
        if not self.settings.webhook_secret:
            raise Forged("this forge has no webhook_secret")
        headers = lower_case(headers)
        self.verify(headers, body, self.settings.webhook_secret.get_secret_value())
        hook = Json.parse(body)
        if not isinstance(hook.value, dict):
            raise Malformed("the body is not a JSON object: set the webhook's content type to JSON")
        try:
            delivery = self.read_delivery(headers, hook)
        except OddShape:
            return None
        if delivery and delivery.push and not delivery.push.by:
            delivery = replace(delivery, push=replace(delivery.push, sender=delivery.sender))
        return delivery and replace(delivery, is_private=is_private(hook))

    async def login(self) -> str:
        self._login = self._login or (await self.call("GET", "/user"))["login"].name
        return self._login

    async def repositories(self, owner: str) -> list[str]:
        for kind in ("orgs", "users"):
            path = f"/{kind}/{segment(owner)}/repos"
            with unless_absent():
                items = await Listing(partial(self.page, path, {})).everything()
                # `full_name` can be made of display names. A person's list also holds other owners' repositories.
                return sorted(
                    f"{owner}/{(item['path'] or item['name']).name}"
                    for item in items
                    if not item["archived"].flag and _owner_of(item).lower() == owner.lower()
                )
        raise Refused(404, f"no organisation or user is named {owner}")

    async def pull(self, repo: str, number: int) -> PullRequest:
        return self.read_pull(await self.call("GET", pull_path(repo, number)))

    async def updated_pulls(self, repo: str, since: int | None) -> AsyncIterator[PullRequest]:
        query = {"state": "all", **self.newest_change_first, **(self.since_filter(since) if since else {})}
        seen = set()
        async for page in self.listing(f"{repo_path(repo)}/pulls", query).pages(MOST_PULL_PAGES):
            for pull in sorted(map(self.read_pull, page.items), key=lambda pull: -pull.updated_at):
                if since and pull.updated_at < since:
                    return
                if pull.number not in seen:
                    seen.add(pull.number)
                    yield pull

    async def history(self, repo: str, number: int) -> list[Event]:
        entries = oldest_first(await self.log_entries(repo, number))
        return [event for entry in entries for event in self.read_events(entry)]

    async def any_merged(self, listing: Listing, author: str) -> bool:
        """The filters are not trusted. If the forge ignores the author, one page is all that we spend on it."""
        if not author:
            return False
        async for page in listing.pages():
            theirs = [item for item in page.items if item["user"]["login"].text.lower() == author.lower()]
            if any(item["state"].text == "merged" or item["pull_request"]["merged_at"] for item in theirs):
                return True
            if len(theirs) < len(page.items):
                break
        return False

    async def has_open_pull(self, repo: str, target: str) -> bool:
        # Gitea ignores the `base` filter, so each item is checked.
        async for page in self.listing(f"{repo_path(repo)}/pulls", {"state": "open", "base": target}).pages():
            if any(item["base"]["ref"].name == target for item in page.items):
                return True
        return False

    async def is_public(self, repo: str) -> bool:
        with unless_absent():
            item = await self.call("GET", repo_path(repo))
            # An internal repository is open to members alone, and not every forge calls it private.
            hidden = item["internal"].flag or item["public"].flag is False
            for visibility in (item["visibility"], item["owner"]["visibility"]):
                hidden = hidden or visibility.text not in ("", "public")
            return item["private"].flag is False and not hidden
        return False

    async def repository_labels(self, repo: str) -> set[str]:
        return {label["name"].name for label in await self.listing(f"{repo_path(repo)}/labels").everything()}

    async def close(self, repo: str, number: int) -> None:
        await self.call("PATCH", pull_path(repo, number), {"state": "closed"})

    async def open_pull(self, repo: str, *, source: str, target: str, title: str, body: str) -> int:
        fields = {"head": source, "base": target, "title": title, "body": body}
        try:
            created = await self.call("POST", f"{repo_path(repo)}/pulls", fields)
        except Refused as refusal:
            if number := await self.duplicate_pull(repo, source, target, refusal):
                return number
            raise
        return (created["number"] or created["iid"]).integer

    def require_merged(self, reply: Json) -> None:
        if reply["merged"].flag is False:
            raise Refused(200, self.http.without_secrets(reply["message"].text) or "not merged")
        if reply["merged"].value not in (True, 1):
            raise Unavailable("the reply does not say whether the pull request was merged")

    def read_rights(self, member: Json) -> Rights:
        permission = member["permission"].name
        admin = permission in ("admin", "owner")
        writes = admin or permission == "write"
        return Rights(label=writes, merge=writes, admin=admin)

    async def rights(self, repo: str, login: str) -> Rights:
        with unless_absent():
            path = f"{repo_path(repo)}/collaborators/{segment(login)}/permission"
            return self.read_rights(await self.call("GET", path))
        return Rights(label=False, merge=False, admin=False)

    async def hooks(self, repo: str) -> list[Hook]:
        return [self.read_hook(item) for item in await self.listing(f"{repo_path(repo)}/hooks").everything()]

    async def install_hook(self, repo: str, url: str) -> None:
        if not self.settings.webhook_secret:
            raise UserError("The bot would refuse every webhook: set webhook_secret for this forge first.")
        path = f"{repo_path(repo)}/hooks"
        fields = self.hook_settings(url, self.settings.webhook_secret.get_secret_value())
        for item in await self.listing(path).everything():
            if self.read_hook(item).url == url:
                await self.update_hook(path, item["id"].name, fields)
                return
        await self.call("POST", path, fields)

    async def update_hook(self, hooks_path: str, hook_id: str, fields: Mapping[str, object]) -> None:
        await self.call("PATCH", f"{hooks_path}/{segment(hook_id)}", fields)


def _owner_of(repository: Json) -> str:
    return repository["namespace"]["path"].text or repository["full_name"].name.rpartition("/")[0].strip()
