"""`config.yaml`, the operator's settings."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from bot.errors import UserError
from bot.forges.settings import ForgeSettings
from handlers.files.document import MAX_BYTES, Node, parse
from handlers.files.findings import BrokenFile, Finding, error, in_order, phrase, suggestion, warning
from handlers.files.kinds import ORGANISATION, REPO_NAME
from handlers.files.layers import lines_requiring_approve
from handlers.files.strict import AnyCase, Invalid, ReadAs, Settings, as_boolean, validate
from handlers.rules import Rules
from handlers.texts import say

SHORTEST_TOKEN = 16
_LISTEN = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")


def _repo_name(name: str) -> str:
    if not REPO_NAME.fullmatch(name):
        raise Invalid(phrase("needs_repo_name"))
    return name


def _listen(address: str) -> str:
    match = _LISTEN.fullmatch(address)
    if not match or int(match[3]) > 65535:
        raise Invalid(phrase("needs_address"))
    return address


def _web_url(url: str) -> str:
    if not re.fullmatch(r"(?i)https?://[^\s/?#]+\S*", url):
        raise Invalid(phrase("needs_url"))
    return url


def _redis_url(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
        raise Invalid(phrase("needs_redis_url"))
    return url


def _token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token.get_secret_value()):
        raise Invalid(say("pages.token_weak", length=SHORTEST_TOKEN))
    return token


def _folder(path: Path) -> Path:
    if "\0" in str(path) or (str(path).startswith("~") and path.parts[0] != "~"):
        raise Invalid(phrase("needs_folder"))
    return path.expanduser()


Url = Annotated[str, AfterValidator(_web_url)]
Token = Annotated[SecretStr, AfterValidator(_token)]
RepoName = Annotated[str, AfterValidator(_repo_name)]
# So that a named entry can do without what `Org/*` sets.
OrFalse = BeforeValidator(lambda value: None if as_boolean(value) is False else value)


class ServerSettings(Settings):
    listen: Annotated[str, AfterValidator(_listen)] = "127.0.0.1:8080"
    public_url: Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))] | None = None
    data_dir: Annotated[Path, AfterValidator(_folder)] = Path(".dukou")
    redis_url: Annotated[SecretStr, AfterValidator(_redis_url)] | None = None
    runner_token: Annotated[SecretStr, Field(min_length=1)] | None = None
    viewer_token: Token | None = None
    operator_token: Token | None = None
    max_cache_gb: float = Field(default=50, gt=0, le=10**6)

    @model_validator(mode="after")
    def _tokens_differ(self) -> Self:
        tokens = [self.runner_token, self.viewer_token, self.operator_token]
        for place, name in ((1, "viewer_token"), (2, "operator_token")):
            if tokens[place] and tokens[place] in tokens[:place]:
                raise Invalid(say("pages.token_reused", name=name), name)
        return self

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


class ClaSettings(Settings):
    check_url: Url
    sign_url: Url
    label_prefix: str = Field(default="cla", min_length=1)
    check_by: Annotated[Literal["author", "committer"], AnyCase] = "author"
    exempt_emails: frozenset[Annotated[str, AnyCase]] = frozenset()


class RepoEntry(Settings):
    forge: str
    name: Annotated[str, AfterValidator(lambda name: name if ORGANISATION.fullmatch(name) else _repo_name(name))]
    community: Annotated[RepoName | None, OrFalse] = None
    infrastructure: Annotated[RepoName | None, OrFalse] = None
    cla: Annotated[ClaSettings | None, OrFalse] = None
    shadow: bool = False
    rules: Annotated[dict[str, Any], ReadAs(Rules)] = Field(default_factory=dict)
    """As written: which keys a layer leaves unset matters."""


@dataclass(frozen=True, slots=True)
class RepoSettings:
    forge: str
    name: str
    community: str | None
    infrastructure: str | None
    cla: ClaSettings | None
    shadow: bool
    org_rules: Mapping[str, Any]
    repo_rules: Mapping[str, Any]

    def __hash__(self) -> int:
        return hash((self.forge, self.name))


class Config(Settings):
    server: ServerSettings = Field(default_factory=ServerSettings)
    forges: dict[str, ForgeSettings] = Field(min_length=1)
    repos: list[RepoEntry] = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for name in self.forges:
            if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
                raise Invalid(phrase("bad_forge_name"), "forges", name)
        seen = set()
        for index, entry in enumerate(self.repos):
            if entry.forge not in self.forges:
                hint = suggestion(entry.forge, self.forges)
                raise Invalid(phrase("unknown_forge", hint=hint), "repos", index, "forge")
            if (entry.forge, entry.name.lower()) in seen:
                raise Invalid(phrase("repo_twice", repo=entry.name), "repos", index, "name")
            seen.add((entry.forge, entry.name.lower()))
        return self

    def repo(self, forge: str, name: str) -> RepoSettings | None:
        """None for a repository that is not ours, and for a name that no repository can have."""
        if not REPO_NAME.fullmatch(name):
            return None
        entries = {entry.name.lower(): entry for entry in self.repos if entry.forge == forge}
        named, organisation = entries.get(name.lower()), entries.get(f"{name.partition('/')[0].lower()}/*")
        entry = named or organisation
        if entry is None:
            return None
        if named and organisation:
            entry = organisation.model_copy(update={key: getattr(named, key) for key in named.model_fields_set})
        return RepoSettings(
            forge=forge,
            name=named.name if named else name,
            community=entry.community,
            infrastructure=entry.infrastructure,
            cla=entry.cla,
            shadow=entry.shadow,
            org_rules=organisation.rules if organisation else {},
            repo_rules=named.rules if named else {},
        )


def read_file(path: Path) -> bytes:
    """No more than it takes to tell that a file is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as problem:
        raise UserError(f"{path}: cannot be read ({problem.strerror}). Check the name and its permissions.") from None


def load_config(path: Path, environ: Mapping[str, str] = os.environ) -> Config:
    try:
        config = _interpret(str(path), parse(str(path), read_file(path)), environ)
    except BrokenFile as broken:
        raise UserError(str(broken)) from None
    data_dir = (path.parent / config.server.data_dir).resolve()
    return config.model_copy(update={"server": config.server.model_copy(update={"data_dir": data_dir})})


def check_config(path: str, root: Node, environ: Mapping[str, str]) -> list[Finding]:
    try:
        config = _interpret(path, root, environ)
    except BrokenFile as broken:
        return list(broken.findings)
    findings = [] if config.repos else [warning(path, None, "no_repos")]
    for index, entry in enumerate(config.repos):
        lines = lines_requiring_approve(Rules.model_validate(entry.rules), root.at("repos", index, "rules"))
        findings += [warning(path, line, "approve_label") for line in lines]
    return in_order(findings)


def _interpret(path: str, root: Node, environ: Mapping[str, str]) -> Config:
    unset: list[Finding] = []

    def expanded(node: Node) -> Node:
        def value_of(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            if not re.fullmatch(r"[A-Za-z_]\w*", match[2], re.ASCII):
                unset.append(error(path, node.line, "bad_variable"))
            elif not environ.get(match[2], "").strip():
                unset.append(error(path, node.line, "unset_variable", name=match[2]))
            return environ.get(match[2], "").strip() or match[0]

        if isinstance(node.value, dict):
            return Node({key: expanded(child) for key, child in node.value.items()}, node.line, node.repeats)
        if isinstance(node.value, list):
            return Node([expanded(child) for child in node.value], node.line)
        return Node(node.value and _VARIABLE.sub(value_of, node.value), node.line)

    try:
        config = validate(Config, path, expanded(root))
    except BrokenFile as broken:
        explained = {finding.line for finding in unset}
        others = [finding for finding in broken.findings if finding.line not in explained]
        raise BrokenFile(in_order(unset + others)) from None
    if unset:
        raise BrokenFile(in_order(unset))
    return config
