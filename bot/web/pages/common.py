"""What several pages share."""

from dataclasses import dataclass

from bot.context import Repo
from bot.store.index import Index
from bot.web.access import Ask

REPO_PATH = "/r/{forge}/{owner}/{repo}"
MOST_PAGES = 10_000


def index_of(repo: Repo) -> Index:
    return Index(repo.bot.redis, repo.id)


def about(repo: Repo) -> dict[str, object]:
    return {"id": repo.id, "name": repo.name, "forge": repo.site.name, "shadow": repo.settings.shadow}


@dataclass(frozen=True, slots=True)
class Paging:
    page: int
    size: int

    @classmethod
    def of(cls, ask: Ask, size: int) -> Paging:
        return cls(ask.number("page", 1, MOST_PAGES) or 1, size)

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def stop(self) -> int:
        return self.page * self.size

    def among(self, total: int) -> dict[str, int]:
        return {"page": self.page, "pages": max(1, -(-total // self.size)), "total": total}
