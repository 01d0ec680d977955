"""The kinds of forge. The CLI reads this table at every start, so a client is named here and imported on first use."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Kind:
    client: str
    api_path: str
    """Where the API is on any host of this kind but the public one."""
    web_url: str = ""
    api_url: str = ""
    calls_per_minute: int = 50
    calls_per_hour: int = 4000
    pull_page: str = "pulls"
    has_password_mode: bool = False
    has_native_gates: bool = False


KINDS = {
    "gitcode": Kind(
        "bot.forges.gitcode:GitCode",
        api_path="/api/v5",
        web_url="https://gitcode.com",
        api_url="https://api.gitcode.com/api/v5",
        pull_page="merge_requests",
        has_password_mode=True,
    ),
    "gitee": Kind(
        "bot.forges.gitee:Gitee",
        api_path="/api/v5",
        web_url="https://gitee.com",
        api_url="https://gitee.com/api/v5",
        has_password_mode=True,
        has_native_gates=True,
    ),
    "github": Kind(
        "bot.forges.github:GitHub",
        api_path="/api/v3",
        web_url="https://github.com",
        api_url="https://api.github.com",
        calls_per_minute=300,
        calls_per_hour=5000,
        pull_page="pull",
    ),
    "gitea": Kind("bot.forges.gitea:Gitea", api_path="/api/v1", calls_per_minute=3000, calls_per_hour=180_000),
}
