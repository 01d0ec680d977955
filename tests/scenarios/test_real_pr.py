"""Ascend/pytorch PR 32904, under the community's real files. The changed files' contents are our own."""

import re
from pathlib import Path

import pytest

from tests.support.world import Patient

TORCH_PYTHON = Path(__file__).parents[2] / ".venv-torch" / "bin" / "python"
TEST = """\
import torch


def test_copy_into_a_transposed_view():
    assert torch.__version__.startswith("2.14.0")
    target = torch.zeros(2, 3)
    target.t().copy_(torch.arange(6.0).reshape(3, 2))
    assert target.tolist() == [[0, 2, 4], [1, 3, 5]]
"""
CHANGED = [
    "test/npu/test_copy.py",
    "torch_npu/csrc/aten/common/CopyKernel.cpp",
    "torch_npu/csrc/aten/ops/op_api/CopyKernelOpApi.cpp",
]


def logins(text):
    return re.findall(r"\*\]\(http://[^/]+/(\w+)\)", text)


@pytest.mark.skipif(not TORCH_PYTHON.exists(), reason="needs torch: run `make test-tools`")
async def test_pr_32904(gitcode, shared):
    world, samples = gitcode, shared / "samples" / "ownership"
    await world.forge.create_repo(
        "Ascend/community",
        files={
            "FrameworkPTAdapter/sigs/pytorch/sig-info.yaml": (samples / "ascend-pytorch.sig-info.yaml").read_bytes(),
            "FrameworkPTAdapter/org-info.yaml": (samples / "ascend-pytorch.org-info.yaml").read_bytes(),
        },
    )
    files = {**dict.fromkeys(CHANGED, ""), "OWNERS": (samples / "ascend-pytorch.OWNERS").read_bytes()}
    world.repo = Patient(world, await world.forge.create_repo("Ascend/pytorch", files=files))
    rules = {"tests": {"socs": ["cpu"]}}
    world.settings["repos"][0] |= {"name": "Ascend/pytorch", "community": "Ascend/community", "rules": rules}
    world.forge.cla.sign("user023@example.com")
    await world.start_bot()
    await world.start_runner("--cpu-slots", 1, "--sandbox", "none", "--python", TORCH_PYTHON)

    pr = await world.open_pr(dict(zip(CHANGED, [TEST, "// copy\n", "// copy\n"], strict=True)), by="user023")
    await pr.comment("compile", by="user023")
    await pr.reaches("ci-pipeline-passed")
    assert "test/npu/test_copy.py" in pr.status
    for login, vote in (("user007", "/approve"), ("user038", "/lgtm"), ("user025", "/lgtm")):
        assert not pr.merged
        await pr.comment(vote, by=login)

    assert list(pr.table.items()) == [("repo-Ascend/pytorch", ("2/2", "1/1")), ("test", ("3/2", "1/1"))]
    rows = [line.split("|")[2:4] for line in pr.status.splitlines() if line.startswith("|")][2:]
    assert [list(map(logins, row)) for row in rows] == [
        [["user007", "user025"], ["user007"]],
        [["user007", "user038", "user025"], ["user007"]],
    ]
    heading, _, passes, committers, reviewers = pr.bot_comments[1].body.splitlines()[:5]
    assert (heading, passes) == ("### Review Guide", "**This pull-request passes review.**")
    assert (logins(committers), logins(reviewers)) == (["user007"], ["user007", "user025", "user038"])
    assert pr.merged
    assert pr.labels == {"ascend-cla/yes", "ci-pipeline-passed", "lgtm", "approved"}

    their_lines = (shared / "samples" / "comments" / "progress-passed.md").read_text().splitlines()
    read_by_scripts = [line for line in their_lines if line.startswith(("Thanks", "#", "✅", "| module", "|--", ">"))]
    assert set(read_by_scripts) <= set(pr.status.splitlines())
    assert re.findall(r"\((\d+/\d+)\)", pr.status)[:2] == ["2/2", "1/1"]
