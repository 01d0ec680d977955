"""Lists that come in pages, and change while they are read."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from bot.forges.base import Unavailable
from bot.forges.shapes import Json

PAGE_SIZE = 100
MOST_PAGES = 100
LARGEST_LIST_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True)
class Page:
    items: list[Json]
    more: bool
    size: int
    """Of the reply, in bytes."""
    total: int | None = None

    @property
    def ids(self) -> list[int]:
        return [item["id"].integer for item in self.items]


@dataclass(frozen=True, slots=True)
class Listing:
    fetch: Callable[[int], Awaitable[Page]]

    async def pages(self, most: int = MOST_PAGES) -> AsyncIterator[Page]:
        for number in range(1, most + 1):
            page = await self.fetch(number)
            yield page
            if not page.more:
                return
        raise Unavailable(f"the list is longer than {most} pages")

    async def pages_to_keep(self) -> AsyncIterator[Page]:
        size = 0
        async for page in self.pages():
            size += page.size
            if size > LARGEST_LIST_BYTES:
                raise Unavailable(f"the list is larger than {LARGEST_LIST_BYTES >> 20} MiB")
            # Reading on would spend a hundred calls on each try.
            if (page.total or 0) > MOST_PAGES * PAGE_SIZE:
                raise Unavailable(f"the list has more than {MOST_PAGES * PAGE_SIZE:,} entries")
            yield page

    async def everything(self) -> list[Json]:
        """For a list that only grows. An entry can then come twice, but none is skipped."""
        found: dict[str, Json] = {}
        async for page in self.pages_to_keep():
            fresh = {item["id"].name: item for item in page.items}
            if page.more and fresh and fresh.keys() <= found.keys():
                raise Unavailable("the forge sent the same page twice")
            found |= fresh
        return list(found.values())

    async def unshifted(self) -> list[Json]:
        """For a list that people delete from, which can pull an entry back onto a page that was read already."""
        pages = [page async for page in self.pages_to_keep()]
        ids = [item for page in pages for item in page.ids]
        totals = {page.total for page in pages}
        if len(set(ids)) < len(ids) or len(totals) > 1:
            raise Unavailable("the list changed while it was read")
        # Newest first, a skip always lowers the total. Oldest first, a new entry at the end can hide that.
        if None in totals or ids != sorted(ids, reverse=True):
            for number, page in enumerate(pages[:-1], start=1):
                if (await self.fetch(number)).ids != page.ids:
                    raise Unavailable("the list changed while it was read")
        return [item for page in pages for item in page.items]
