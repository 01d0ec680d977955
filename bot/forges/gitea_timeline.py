"""Reading a Gitea timeline, whose pages do not show where it ends.

Up to v28, Gitea cuts a page first and then removes line comments (other people's drafts too) and references from
inaccessible repositories. `X-Total-Count` is only that page's length. So any page may be short or empty, and the end
is inferred from the pull request object, which says which entries must exist.
"""

from collections.abc import Awaitable, Callable, Collection

from bot.forges.base import Unavailable
from bot.forges.paging import LARGEST_LIST_BYTES, MOST_PAGES, Page
from bot.forges.shapes import Json

MAX_EMPTY_PAGES = 10
"""How many consecutive empty pages are searched for an expected entry."""


def parse_push_details(entry: Json) -> Json:
    return Json.parse(entry["body"].text.encode())


def _count_missing_reviews(pull: Json, entries: Collection[Json]) -> int:
    # Despite its name, `review_comments` counts the timeline entries of type "review". Gitea omits it when it is 0.
    expected_count = pull["review_comments"].integer if pull["review_comments"] else 0
    return max(0, expected_count - sum(entry["type"].text == "review" for entry in entries))


def _explains_head_and_labels(pull: Json, entries: Collection[Json]) -> bool:
    pushes = [parse_push_details(entry) for entry in entries if entry["type"].text == "pull_push"]
    pushed_shas = {sha.text for push in pushes[-1:] for sha in push["commit_ids"].items_if_any[-1:]}
    is_added = {entry["label"]["name"].text: entry["body"].text == "1" for entry in entries if entry["label"]}
    return pull["head"]["sha"].text in {*pushed_shas, pull["merge_base"].text} and all(
        is_added.get(label["name"].text) for label in pull["labels"].items_if_any
    )


async def _find_last_page(fetch_page: Callable[[int], Awaitable[Page]], last_number: int, empty_limit: int) -> int:
    """The last page with entries, from `last_number` on, before `empty_limit` consecutive empty pages."""
    number = last_number
    while number < last_number + empty_limit:
        number += 1
        if (await fetch_page(number)).items:
            last_number = number
        if last_number > MOST_PAGES:
            raise Unavailable(f"the timeline is longer than {MOST_PAGES} pages")
    return last_number


async def _read_pages(fetch_page: Callable[[int], Awaitable[Page]], last_number: int) -> list[Json]:
    """Oldest entry first. A deletion moves entries to earlier pages, so reading from the last page skips none."""
    entries: dict[int, Json] = {}
    byte_count = 0
    for number in range(last_number, 0, -1):
        page = await fetch_page(number)
        byte_count += page.size
        if byte_count > LARGEST_LIST_BYTES:
            raise Unavailable(f"the timeline is larger than {LARGEST_LIST_BYTES >> 20} MiB")
        entries |= zip(page.ids, page.items, strict=True)
    return [entries[entry_id] for entry_id in sorted(entries)]


async def read_timeline(fetch_page: Callable[[int], Awaitable[Page]], pull: Json) -> list[Json]:
    """The visible entries of `pull`, which must have been read first. Two calls for a timeline of one page.

    Raises `Unavailable` if a review is missing. The entry for the head or for a label is searched for too, but may not
    exist: a migrated PR has none, nor has a push to a closed one. The vote or label that depends on it does not count.
    """
    last_number = await _find_last_page(fetch_page, 1, empty_limit=1)
    entries = await _read_pages(fetch_page, last_number)
    if _count_missing_reviews(pull, entries) or not _explains_head_and_labels(pull, entries):
        entries = await _read_pages(fetch_page, await _find_last_page(fetch_page, last_number, MAX_EMPTY_PAGES))
    if missing_count := _count_missing_reviews(pull, entries):
        raise Unavailable(f"the timeline lacks {missing_count} of the pull request's reviews")
    return entries
