"""Repositories in both suite styles go from `compile` to merge, on sandboxed runners that pose as A2 and A5 hosts."""

import re

import yaml

from tests.support.npu_host import A2, A5, NpuHost, fixture_files, needs_bubblewrap, needs_compiler, needs_torch
from tests.support.world import FILES, until

pytestmark = [needs_torch, needs_bubblewrap]


async def begin(world, name):
    files = fixture_files(name)
    rules = yaml.safe_load(files.pop(".infra/dukou.yaml"))
    await world.begin(files, **rules)
    for runner, chip in (("a2-host", A2), ("a5-host", A5)):
        host = NpuHost(world.root / runner, chip, 2)
        await world.start_runner("--name", runner, *host.arguments, env=host.env)
    return FILES | files


async def compile_and_merge(pr):
    await pr.comment("compile", by="mei")
    await until(lambda: {"ci-pipeline-passed", "ci-pipeline-failed"} & pr.labels, 150)
    assert "ci-pipeline-passed" in pr.labels, pr.status
    await pr.review()
    await pr.lands()


def rows(pr):
    """For each SoC: files, passed, failed, skipped and disabled."""
    cells = (re.findall("<td>(.*?)</td>", line) for line in pr.status.splitlines() if line.startswith("<tr><td>"))
    return {soc: tuple(map(int, counts)) for soc, _, *counts, _ in cells}


@needs_compiler
async def test_a_native_change_in_the_style_of_ascend_pytorch(gitcode):
    files = await begin(gitcode, "ascend_style")
    source = files["ferry/csrc/module.c"].replace("Add(number, number)", "Multiply(number, PyLong_FromLong(2))")
    pr = await gitcode.open_pr({"ferry/csrc/module.c": source})
    await compile_and_merge(pr)

    assert rows(pr) == {"A2": (2, 3, 0, 1, 0), "A5": (1, 2, 0, 0, 0), "host (no card)": (1, 1, 0, 0, 1)}
    assert pr.status.count("Passed: the build") == 1, "one build serves both hosts"
    for expected in ("Passed: check `syntax`", A2, A5, "a5-host", "torch 2.14.0", "cann-9.1.0", "junit.xml"):
        assert expected in pr.status


async def test_a_mapped_change_in_the_style_of_pypto_gym(gitcode):
    await begin(gitcode, "gym_style")
    pr = await gitcode.open_pr(
        {"src/gym/ops/attention/softmax_impl.py": "def softmax(scores):\n    return scores.softmax(0)\n"}
    )
    await compile_and_merge(pr)

    assert rows(pr) == {"A2": (1, 3, 0, 0, 0), "A5": (1, 1, 0, 1, 0)}
    assert "test_center.py" not in pr.status
