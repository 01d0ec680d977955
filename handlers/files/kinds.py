"""Which kind of file a name stands for, and what a repository may be called."""

import re
from enum import StrEnum
from functools import lru_cache
from posixpath import basename

# A repository's name becomes part of folders, URLs and git's arguments.
_PART = r"(?!\.\.?(?:/|$))[\w.][\w.+-]{0,199}"
REPO_NAME = re.compile(rf"{_PART}/{_PART}(?<!\.git)", re.ASCII)
ORGANISATION = re.compile(rf"{_PART}/\*", re.ASCII)

DUKOU_FILE = ".infra/dukou.yaml"
ROBOT_FILE = ".infra/robot.yaml"
ALIASES_FILE = "OWNERS_ALIASES"
BROKEN_LINK = b"\0symbolic link"
"""Stands for the content of a symbolic link that cannot be followed."""
CODEOWNERS_FILES = tuple(
    f"{folder}CODEOWNERS" for folder in (".gitcode/", ".gitee/", ".gitea/", ".github/", "", "docs/")
)


class Kind(StrEnum):
    DUKOU = "dukou.yaml"
    ROBOT = "robot.yaml"
    SIG_INFO = "sig-info.yaml"
    ORG_INFO = "org-info.yaml"
    SHARED_CONFIG = "shared_config.yaml"
    CODEOWNERS = "CODEOWNERS"
    OWNERS = "OWNERS"
    ALIASES = "OWNERS_ALIASES"


COMMUNITY_KINDS = frozenset({Kind.SIG_INFO, Kind.ORG_INFO, Kind.SHARED_CONFIG})


@lru_cache(maxsize=4096)
def kind_of(path: str) -> Kind | None:
    """Goes by how the name ends, so that a copy such as `ops.sig-info.yaml` can be checked too."""
    name = basename(path).lower().replace(".yml", ".yaml")
    return next((kind for kind in Kind if name.endswith(kind.lower())), None)


def is_policy_file(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    if folder == ".infra" and name.lower().endswith((".yaml", ".yml")):
        return True
    return name == Kind.OWNERS or path == ALIASES_FILE or path in CODEOWNERS_FILES


def may_be_link(path: str) -> bool:
    """A change to `tests:` is recognised by the path that it edits, so the rules must be regular files."""
    return not path.startswith(".infra/") or basename(path) == Kind.OWNERS


def is_community_file(path: str) -> bool:
    return basename(path) in COMMUNITY_KINDS


def proper_name(path: str) -> str | None:
    """What a file of the repository must be called to be read; None for one that is not meant for us."""
    if is_policy_file(path) and not path.lower().endswith((".yaml", ".yml")):
        return path
    name = path.lower().replace(".yml", ".yaml")
    return name if name in (DUKOU_FILE, ROBOT_FILE) else None
