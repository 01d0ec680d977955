"""From the files at hand to the rules and owners of one branch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from posixpath import basename
from typing import Any

from handlers.files.findings import Finding, in_order, warning
from handlers.files.kinds import (
    ALIASES_FILE,
    CODEOWNERS_FILES,
    DUKOU_FILE,
    ROBOT_FILE,
    Kind,
    proper_name,
)
from handlers.files.layers import Layer, read_dukou, read_robot, resolve
from handlers.ownership.codeowners import codeowners_ownership, read_codeowners
from handlers.ownership.community import Community
from handlers.ownership.declared import declared_ownership
from handlers.ownership.model import Ownership, Team, root_name
from handlers.ownership.owners_files import Aliases, FolderOwnership, OwnersFile, read_aliases, read_owners
from handlers.rules import Rules
from runners.settings import TestSettings

CONFIG_FILE = "config.yaml"
ORG_FILE = f"infrastructure/{ROBOT_FILE}"


@dataclass(frozen=True, slots=True)
class Sources:
    repo: str
    branch: str
    forge_kind: str
    org_rules: Mapping[str, Any] = field(default_factory=dict)
    """The `rules` of `Org/*` in config.yaml, as written."""
    repo_rules: Mapping[str, Any] = field(default_factory=dict)
    org_file: bytes | None = None
    """`.infra/robot.yaml` of the organisation's infrastructure repository."""
    repo_files: Mapping[str, bytes] = field(default_factory=dict)
    community: str | None = None
    community_files: Mapping[str, bytes] = field(default_factory=dict)
    isolates_errors: bool = False
    """A broken OWNERS file below the root leaves its directory without owners, and does not raise `BrokenFile`."""

    @property
    def is_community(self) -> bool:
        return self.repo.lower() == (self.community or "").lower()


class TestsOrigin(Enum):
    __test__ = False

    CONFIGURED = auto()
    DEFAULT = auto()
    """No layer has the key `tests`."""
    MISSING = auto()
    """The branch needs settings and has none. Defaults would run every file that is named like a test."""


@dataclass(frozen=True, slots=True)
class Policy:
    rules: Rules
    """Resolved for the branch."""
    ownership: Ownership
    warnings: tuple[Finding, ...]
    sig_info: str | None
    """Its path in the community repository."""
    tests_origin: TestsOrigin = TestsOrigin.CONFIGURED

    @property
    def configured_tests(self) -> TestSettings | None:
        """The settings under which tests can run."""
        return None if self.tests_origin is TestsOrigin.MISSING else self.rules.tests


def _get_tests_origin(layers: Sequence[Layer], branch: str, rules: Rules) -> TestsOrigin:
    """`dukou import` writes `tests: true` into config.yaml for each branch that had a test gate."""
    values = [(layer, data["tests"]) for layer in layers for _, data in layer.sections(branch) if "tests" in data]
    if not rules.tests or any(layer.path != CONFIG_FILE or isinstance(value, Mapping) for layer, value in values):
        return TestsOrigin.CONFIGURED
    return TestsOrigin.MISSING if values else TestsOrigin.DEFAULT


def build_policy(sources: Sources) -> Policy:
    """Raises `BrokenFile` if a file that bears on this repository cannot be trusted."""
    warnings = misnamed_files(sources)
    rules, origins = resolve(layers := layers_of(sources, warnings), sources.branch)
    community, sigs = None, []
    if rules.modules:
        ownership = declared_ownership(sources.repo, rules, origins["modules"])
    else:
        community = Community(sources.community_files, sources.forge_kind)
        if sigs := community.sigs_of(sources.repo, warnings):
            ownership = community.ownership(sources.repo, sources.branch, rules, sigs, warnings)
        else:
            ownership = _from_own_files(sources, rules, warnings)
    if rules.counting == "label":
        ownership = ownership.as_one_module()
    if community and sources.is_community:
        ownership = community.guarding_itself(ownership, rules, warnings)
    ownership.keepers |= rules.branch_keepers
    sig_info = sigs[0].path if sigs else None
    return Policy(
        rules, ownership, tuple(in_order(warnings)), sig_info, _get_tests_origin(layers, sources.branch, rules)
    )


def misnamed_files(sources: Sources) -> list[Finding]:
    names = {path: proper_name(path) for path in sources.repo_files}
    return [warning(path, None, "misnamed", name=name) for path, name in names.items() if name and name != path]


def layers_of(sources: Sources, warnings: list[Finding]) -> list[Layer]:
    layers = [Layer(CONFIG_FILE, sources.org_rules)]
    if sources.org_file is not None:
        layers.append(read_robot(ORG_FILE, sources.org_file).use(warnings))
    layers.append(Layer(CONFIG_FILE, sources.repo_rules))
    for path, read in ((ROBOT_FILE, read_robot), (DUKOU_FILE, read_dukou)):
        if path in sources.repo_files:
            layers.append(read(path, sources.repo_files[path]).use(warnings))
    return layers


def _has_root_owners(files: Mapping[str, bytes]) -> bool:
    """A broken file counts, so that a mistake in it never hands the repository to another file's people."""
    if Kind.OWNERS not in files:
        return False
    root = read_owners(Kind.OWNERS.value, files[Kind.OWNERS]).content
    return root is None or bool(root.people)


def _read_owners_file(sources: Sources, path: str, warnings: list[Finding]) -> OwnersFile | None:
    reading = read_owners(path, sources.repo_files[path])
    if reading.content is None and sources.isolates_errors and path != Kind.OWNERS:
        warnings += reading.findings
        return None
    return reading.use(warnings)


def _from_own_files(sources: Sources, rules: Rules, warnings: list[Finding]) -> Ownership:
    files = sources.repo_files
    codeowners_path = next((path for path in CODEOWNERS_FILES if path in files), None)
    paths = [path for path in files if basename(path) == Kind.OWNERS]
    # Vendored code often brings an OWNERS file, which names another project's people.
    if codeowners_path and not _has_root_owners(files):
        codeowners = read_codeowners(codeowners_path, files[codeowners_path]).use(warnings)
        if codeowners.people or not paths:
            return codeowners_ownership(sources.repo, rules, codeowners)
    if paths:
        owners = {path: _read_owners_file(sources, path, warnings) for path in paths}
        has_aliases = ALIASES_FILE in files
        aliases = read_aliases(ALIASES_FILE, files[ALIASES_FILE]).use(warnings) if has_aliases else Aliases({}, ())
        return FolderOwnership(sources.repo, rules, owners, aliases)
    return Ownership(Team(DUKOU_FILE).module(root_name(sources.repo), rules))
