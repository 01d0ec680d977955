import subprocess
from textwrap import dedent

import pytest

from handlers.files.findings import BrokenFile
from handlers.policy import Sources, build_policy

DUKOU = ".infra/dukou.yaml"
ROBOT = ".infra/robot.yaml"
SIG = "Project/sigs/ops/sig-info.yaml"
ORG = "Project/org-info.yaml"
SHARED = "Project/sigs/shared_config.yaml"


def encoded(text):
    return text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()


def sources(files=None, community=None, repo="Org/repo", branch="master", forge="gitcode", **more):
    return Sources(
        repo,
        branch,
        forge,
        repo_files={path: encoded(text) for path, text in (files or {}).items()},
        community="Org/community" if community else None,
        community_files={path: encoded(text) for path, text in (community or {}).items()},
        **more,
    )


def policy(*args, **kwargs):
    return build_policy(sources(*args, **kwargs))


def owners(*args, **kwargs):
    return policy(*args, **kwargs).ownership


def refusal(*args, **kwargs):
    with pytest.raises(BrokenFile) as raised:
        policy(*args, **kwargs)
    return str(raised.value)


def logins(text):
    return set(text.split())


def people(text, key="gitcode_id"):
    return "[" + ", ".join(f"{{{key}: {login}}}" for login in text.split()) + "]"


def rendered(findings):
    return [finding.render() for finding in findings]


def make_checkout(root, files, origin=None):
    root.mkdir(exist_ok=True)
    subprocess.run(["git", "init", "-q", "-b", "master", root], check=True)
    if origin:
        subprocess.run(["git", "-C", root, "remote", "add", "origin", origin], check=True)
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(encoded(text))
    return root
