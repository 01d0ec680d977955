"""Who is asking, and which repositories they may see. Every page gets its repositories from here."""

import hmac
from dataclasses import dataclass

from aiohttp import web
from pydantic import SecretStr

from bot.context import Bot, Repo
from bot.privacy import find_private_paths
from bot.web.visibility import public_names

COOKIE = "dukou_access"


class Missing(Exception):
    """Absent or private: the asker is not told which."""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def is_token(given: str, *tokens: SecretStr | None) -> bool:
    return any(_same(given, token.get_secret_value()) for token in tokens if token)


def bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def reading_tokens(bot: Bot) -> list[SecretStr]:
    return [token for token in (bot.config.server.viewer_token, bot.config.server.operator_token) if token]


def ticket(token: str) -> str:
    """What the cookie holds. It only reads, even if the token is the operator's, and dies with the token."""
    return hmac.digest(token.encode(), b"dukou pages", "sha256").hex()


def is_trusted(bot: Bot, request: web.Request) -> bool:
    tokens, cookie = reading_tokens(bot), request.cookies.get(COOKIE, "")
    return is_token(bearer(request), *tokens) or any(_same(cookie, ticket(t.get_secret_value())) for t in tokens)


async def served_repos(bot: Bot) -> list[Repo]:
    repos = [site.repo(name) for site in bot.sites.values() for name in await site.known_repositories()]
    return sorted(filter(None, repos), key=lambda repo: (repo.name.lower(), repo.site.name))


@dataclass(frozen=True, slots=True)
class Ask:
    bot: Bot
    request: web.Request

    @property
    def trusted(self) -> bool:
        return is_trusted(self.bot, self.request)

    async def repos(self) -> list[Repo]:
        repos = await served_repos(self.bot)
        if self.trusted:
            return repos
        public = {site.name: await public_names(site) for site in self.bot.sites.values()}
        return [repo for repo in repos if repo.name.lower() in public[repo.site.name]]

    async def repo_by_id(self, repo_id: str) -> Repo:
        forge, _, name = repo_id.partition("/")
        site = self.bot.sites.get(forge)
        repo = site.repo(await site.spelling(name)) if site else None
        if not repo or not (self.trusted or repo.name.lower() in await public_names(repo.site)):
            raise Missing
        return repo

    async def repo(self) -> Repo:
        return await self.repo_by_id("/".join(self.request.match_info[part] for part in ("forge", "owner", "repo")))

    async def find_hidden_paths(self, repo: Repo, run_id: str) -> tuple[str, ...]:
        """Return the run's inputs that this reader may not see. If there are any, neither may they see its output."""
        return () if self.trusted else await find_private_paths(repo, run_id)

    def number(self, name: str, default: int | None, most: int) -> int | None:
        """From the query."""
        if not (given := self.request.query.get(name, "").strip()):
            return default
        if not (given.isascii() and given.isdigit() and len(given) < 20 and int(given) <= most):
            raise web.HTTPBadRequest(text=f"`{name}` must be a whole number from 0 to {most}.")
        return int(given)
