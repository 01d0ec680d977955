"""One entry under `forges` in config.yaml."""

import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from bot.forges.kinds import KINDS, Kind


def _addresses(defaults: Kind, web: str, api: str) -> tuple[str, str]:
    """Both addresses get the token, so one that is left out never falls back to the public forge on its own."""
    if web and api:
        return web, api
    if web in ("", defaults.web_url) and api in ("", defaults.api_url):
        if not defaults.web_url:
            raise ValueError("this kind of forge has no default address: set web_url, e.g. https://git.example.org")
        return defaults.web_url, defaults.api_url
    if web:
        return web, web + defaults.api_path
    if api.endswith(defaults.api_path) and "://api." not in api:
        return api.removesuffix(defaults.api_path), api
    raise ValueError("api_url does not tell where git should fetch from: set web_url too")


class ForgeSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    kind: str
    token: SecretStr
    sync_token: SecretStr | None = None
    """A second account, to open backports and reverts where nobody may merge their own PR."""
    webhook_secret: SecretStr | None = None
    """Without one, every webhook is refused and the poll does the work."""
    webhook_mode: Literal["signature", "password"] = "signature"
    api_url: str = ""
    web_url: str = ""
    calls_per_minute: int = Field(default=50, gt=0)
    calls_per_hour: int = Field(default=4000, gt=0)
    poll_seconds: float = Field(default=60, gt=0, allow_inf_nan=False)
    clear_native_gates: bool = False
    """Gitee: set the PR's own review and test requirements to zero before merging."""

    def pull_url(self, repo: str, number: int) -> str:
        return f"{self.web_url}/{repo}/{KINDS[self.kind].pull_page}/{number}"

    @model_validator(mode="before")
    @classmethod
    def _default_by_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not (defaults := KINDS.get(str(given.get("kind")))):
            return given
        web, api = _addresses(defaults, *(str(given.get(name) or "").rstrip("/") for name in ("web_url", "api_url")))
        limits = {"calls_per_minute": defaults.calls_per_minute, "calls_per_hour": defaults.calls_per_hour}
        return limits | given | {"web_url": web, "api_url": api}

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"must be one of {', '.join(map(repr, KINDS))}")
        return kind

    @field_validator("api_url", "web_url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("must not hold a user name or password: put the token in `token`")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s?#]", url):
            raise ValueError("must be an address like https://git.example.org, with no query or spaces")
        return url

    @field_validator("token", "sync_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("must be the access token alone: not empty, and with no spaces or non-ASCII characters")
        return SecretStr(text)

    @field_validator("webhook_secret")
    @classmethod
    def _not_blank(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is None:
            return None
        if not (text := secret.get_secret_value().strip()):
            raise ValueError("is empty: give the webhook's secret, or remove the key to rely on polling")
        return SecretStr(text)

    @model_validator(mode="after")
    def _options_suit_the_kind(self) -> Self:
        defaults = KINDS[self.kind]
        if self.webhook_mode == "password" and not defaults.has_password_mode:
            raise ValueError(f"{self.kind} only signs its webhooks: remove webhook_mode")
        if self.clear_native_gates and not defaults.has_native_gates:
            raise ValueError(f"clear_native_gates is for Gitee, not {self.kind}: remove it")
        return self
