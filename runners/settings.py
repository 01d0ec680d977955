"""The `tests:` section of a repository's rules."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from runners.chips import NPUS, family, is_derived_soc

CPU = "cpu"
PLACEHOLDER = re.compile(r"\{(\w+)\}")
WORDS = re.compile(r"\{(\w+):words\}")
DEFAULT_FILE_PATTERNS = ("**/test_*.py", "**/*_test.py")
DAY = 24 * 3600


def soc_named(word: str) -> str:
    for soc in (*NPUS, CPU):
        if soc.lower() == word.lower():
            return soc
    # Without the prefix or a model number, `word` is a misspelt family, such as A22.
    chip = re.fullmatch(r"(?i)ascend(\w+)|([1-9][0-9]{2,3}(?:[a-z_]\w*)?)", word)
    if chip and (derived := family(chip[1] or chip[2])) and is_derived_soc(derived):
        return derived
    raise ValueError(
        f"{word!r} is not a SoC. Use one of {', '.join(NPUS)} or {CPU}, or for another chip the SoC that "
        "`dukou devices` shows, such as 960"
    )


def _inside_repository(path: str) -> str:
    if not path or path.startswith("/") or ".." in path.split("/") or re.search(r"[\x00-\x1f\\]", path):
        raise ValueError(f"{path!r} must be relative to the repository's root, with `/` between folders and no `..`")
    return path.removeprefix("./") or "."


def _scalar_as_text(value: object) -> object:
    return str(int(value) if isinstance(value, bool) else value) if isinstance(value, int | float) else value


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


Soc = Annotated[str, BeforeValidator(_scalar_as_text), AfterValidator(soc_named)]
Socs = Annotated[tuple[Soc, ...], BeforeValidator(_one_or_many), BeforeValidator(_scalar_as_text)]
RelativePath = Annotated[str, AfterValidator(_inside_repository)]
Globs = Annotated[tuple[RelativePath, ...], BeforeValidator(_one_or_many)]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_scalar_as_text)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.+-]{0,63}$"), BeforeValidator(_scalar_as_text)]
Variables = dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Word]
Seconds = Annotated[float, Field(gt=0, le=DAY)]
Cards = Annotated[int, Field(ge=1, le=1024)]
Style = Literal["pytest", "script"]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Override(_Section):
    socs: Socs | None = Field(None, description="The SoCs on which these files run.")
    style: Style | None = Field(None, description="How these files are started.")
    cwd: RelativePath | None = Field(None, description="The folder in which these files run.")
    env: Variables | None = Field(None, description="Variables added to the general ones.")
    args: tuple[Word, ...] | None = Field(None, description="Arguments that replace the general ones.")
    timeout: Seconds | None = Field(None, description="Seconds that one of these files may take.")
    cards: Cards | None = Field(None, description="Devices that these files need.")
    fresh_interpreter: bool | None = Field(None, description="Whether these files need a new interpreter.")


class Build(_Section):
    command: Word = Field(min_length=1, description="A shell command, run in the repository's root without a card.")
    inputs: Globs = Field(
        min_length=1, description="The sources of the build. Files that it is seen to read are added."
    )
    outputs: Globs = Field(min_length=1, description="The files that the command makes and the tests need.")
    timeout: Seconds = Field(7200, description="Seconds that the build may take.")


class Check(_Section):
    command: Word = Field(min_length=1, description="A shell command, run in the repository's root without a card.")
    paths: Globs = Field(("**",), description="The check runs when one of these changes. Default: on any change.")
    timeout: Seconds = Field(900, description="Seconds that the check may take.")

    @model_validator(mode="before")
    @classmethod
    def _from_command(cls, value: object) -> object:
        return {"command": value} if isinstance(value, str) else value


class TestSettings(_Section):
    __test__ = False

    label_prefix: str = Field(
        "ci-pipeline",
        pattern=r"^[\w./-]{1,40}$",
        description="The labels are this with -running, -passed and -failed. Change it to gate beside another CI.",
    )
    socs: Socs = Field((), description="Each file runs on each of these. Default: any one NPU. [cpu] uses CPU slots.")
    environment: Name = Field("default", description="Which of the runners' named environments to run in.")
    files: Globs | None = Field(None, description="Which files are test files. Default: those that pytest collects.")
    exclude: Globs = Field((), description="Test files that run only when asked for by name.")
    ignore: Globs = Field(
        ("docs/**", *(f"**/*.{kind}" for kind in ("md", "log", "png", "jpg", "jpeg", "gif", "svg", "webp"))),
        description="Changes here need no test. Default: docs/, Markdown, images and logs.",
    )
    map: dict[RelativePath, Globs] = Field(
        {},
        description="From source to tests. A {name} in the key matches within one path part and fills the values. "
        "{name:words} turns FooBar into *foo*bar*.",
    )
    fallback: Globs = Field(("**",), description="What runs for a change that nothing else explains. Default: all.")
    fallback_map: dict[RelativePath, Globs] = Field(
        {}, description="Like map, but it only adds to fallback: a change that footprints explain does not use it."
    )
    style: Style = Field("pytest", description="`pytest`, or `script`: `python FILE`, so that __main__ runs.")
    cwd: RelativePath = Field(".", description="The folder in which tests run.")
    env: Variables = Field({}, description="Variables for all jobs. {root}, {tmp} and {cards} are filled in.")
    args: tuple[Word, ...] = Field((), description="Arguments after the test file's name.")
    timeout: Seconds = Field(2000, description="Seconds that one test file may take.")
    cards: Cards | None = Field(None, description="Devices for each file. Default: what its marks ask for, else 1.")
    fresh_interpreter: bool = Field(
        False, description="Start each file in a new interpreter, not forked from one that has imported torch."
    )
    overrides: dict[RelativePath, Override] = Field({}, description="Other values for some files. Later entries win.")
    build: Build | None = Field(None, description="The native build that tests need.")
    checks: dict[Name, Check] = Field({}, description="Named commands that need no card, such as lint. They run first.")
    disabled_tests: RelativePath | None = Field(
        None, description="The list of disabled tests. Default: the .pytorch-disabled-tests.json nearest the root."
    )
    lfs_exclude: Globs = Field((), description="Git LFS files that jobs do not need. They stay pointers.")
    generic_without_card: bool = Field(
        False, description="Run classes whose hw_classification is GENERIC once, without a card."
    )

    @property
    def file_patterns(self) -> tuple[str, ...]:
        return DEFAULT_FILE_PATTERNS if self.files is None else self.files

    @property
    def uses_discovery(self) -> bool:
        """Whether pytest says which files are tests."""
        return self.files is None and self.style == "pytest"

    @model_validator(mode="after")
    def _placeholders_are_bound(self) -> Self:
        for source, targets in (*self.map.items(), *self.fallback_map.items()):
            used = {name for target in targets for form in (PLACEHOLDER, WORDS) for name in form.findall(target)}
            if unbound := used - set(PLACEHOLDER.findall(source)):
                raise ValueError(f"map entry {source!r} uses {{{min(unbound)}}}, which its key does not have. Add it")
        return self
