"""The rules of a repository: the keys of `.infra/dukou.yaml`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from handlers.facts import MergeMethod
from handlers.files.findings import phrase
from handlers.files.strict import AnyCase, Invalid, Settings, as_boolean
from handlers.ownership.expressions import MAX_LENGTH
from handlers.ownership.patterns import normalise
from handlers.ownership.people import login_in
from handlers.texts import Language
from runners.settings import TestSettings


def _login(text: str) -> str:
    if login := login_in(text):
        return login
    raise Invalid(phrase("bad_login", login=text))


def _split_at_commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Nothing but commas is a mistake, and must not come to mean "anyone".
    return re.findall(r"[^\s,，;；、]+", value) or value.split()


def _switched(value: object) -> object:
    switch = as_boolean(value)
    return value if switch is None else {} if switch else None


Count = Annotated[int, Field(ge=1)]
Login = Annotated[str, AfterValidator(_login)]
Logins = frozenset[Annotated[Login, AfterValidator(str.lower)]]
Operators = Annotated[Logins, BeforeValidator(_split_at_commas, json_schema_input_type=str | list[str])]


class LabelRule(Settings):
    """A label that another system or a person sets."""

    model_config = ConfigDict(validate_by_name=True)

    label: str = Field(min_length=1, description="The label's exact name.")
    operators: Operators = Field(
        default=frozenset(), alias="operator", description="The accounts whose label counts. Default: anyone."
    )


class ModuleRule(Settings):
    """Paths, and who votes on them."""

    paths: tuple[Annotated[str, AfterValidator(normalise)], ...] = Field(
        min_length=1, description="Folders, files or patterns. `.` is everything that no other path matches."
    )
    committers: tuple[Login, ...] = Field(default=(), description="Who may /approve and /lgtm.")
    reviewers: tuple[Login, ...] = Field(default=(), description="Who may /lgtm.")
    lgtm_need_nums: Count | None = Field(default=None, description="Default: the repository's count.")
    approve_need_nums: Count | None = Field(default=None, description="Default: the repository's count.")


class BranchRules(Settings):
    """The keys that can differ by target branch."""

    lgtm_need_nums: Count = Field(default=2, description="The /lgtm votes that each touched module needs.")
    approve_need_nums: Count = Field(default=1, description="The /approve votes that each touched module needs.")
    default_merge_method: Annotated[MergeMethod, AnyCase] = Field(
        default="squash", description="How a pull request lands."
    )
    require_labels: tuple[LabelRule, ...] = Field(default=(), description="Labels that a merge needs.")
    block_labels: tuple[LabelRule, ...] = Field(default=(), description="Labels that prevent a merge.")
    modules: tuple[ModuleRule, ...] = Field(
        default=(), description="Who owns what. Default: the community's sig-info.yaml, else OWNERS, else CODEOWNERS."
    )
    trusted_authors: Logins = Field(default=frozenset(), description="Who may start tests without an owner's go-ahead.")
    tests: Annotated[TestSettings | None, BeforeValidator(_switched, json_schema_input_type=TestSettings | bool)] = (
        Field(default_factory=TestSettings, description="Which tests run, and where. `false` leaves it to another CI.")
    )
    language: Annotated[Language, AnyCase] = Field(default="en", description="The language of the bot's comments.")
    counting: Annotated[Literal["module", "label"], AnyCase] = Field(
        default="module", description="`label`: any member votes for the whole repository, as in openEuler."
    )
    commits_threshold: Count = Field(default=1, description="More commits than this earn `stat/needs-squash`.")
    needs_issue: bool = Field(default=False, description="Whether a pull request must be linked to an issue.")
    frozen: bool = Field(default=False, description="Whether a merge needs a branch keeper's /merge.")
    branch_keepers: Logins = Field(
        default=frozenset(), description="Who may /merge, besides the keepers in the ownership files."
    )

    @model_validator(mode="after")
    def _each_path_once(self) -> Self:
        seen = set()
        for number, module in enumerate(self.modules):
            for index, path in enumerate(module.paths):
                if path in seen:
                    raise Invalid(phrase("path_twice", path=path), "modules", number, "paths", index)
                seen.add(path)
        return self


class Rules(BranchRules):
    """The rules for a repository's pull requests."""

    branches: dict[Annotated[str, Field(max_length=MAX_LENGTH)], BranchRules] = Field(
        default_factory=dict, description="Any other key, for the target branches that match a name or pattern."
    )
