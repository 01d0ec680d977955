"""`.gitattributes` in jobs, trial merges and backports."""

from bot.playground.changes import Submodule
from tests.support.world import ON_CPU, REPO

LFS_ATTRIBUTES = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
LFS_TEST = """import subprocess


def test_content():
    assert open("model.bin", "rb").read() == open("copy.bin", "rb").read() == b"\\0weights"
    assert open("plugin/inner.bin", "rb").read() == b"inner"
    assert open("plain.bin").read() == "not a pointer"
    assert open("pointer.txt").read() == open("plugin/unused.bin").read()
    assert not subprocess.check_output(["git", "status", "--porcelain", "-uno", "--", ":!plain.bin"])
"""


async def test_lfs_objects_of_private_repositories_reach_the_job_and_a_missing_one_blocks(gitcode):
    lfs = gitcode.forge.lfs
    weights, missing = lfs.add_object(REPO, b"\0weights"), lfs.add_object("Other/repo", b"elsewhere")
    inner = {"inner.bin": lfs.add_object("Ascend/plugin", b"inner"), "unused.bin": missing}
    plugin = await gitcode.forge.create_repo("Ascend/plugin", LFS_ATTRIBUTES | inner)
    files = LFS_ATTRIBUTES | {
        ".gitmodules": '[submodule "plugin"]\npath = plugin\nurl = ../plugin.git\n',
        "plugin": Submodule(await plugin.tip()),
        "model.bin": weights,
        "copy.bin": weights,
        "plain.bin": "not a pointer",
        "pointer.txt": missing,
    }
    await gitcode.begin(files, tests=ON_CPU | {"lfs_exclude": ["plugin/unused.bin"]})
    await gitcode.start_runner()

    pr = await gitcode.open_pr({"tests/test_lfs.py": LFS_TEST})
    await pr.review()
    await pr.lands()

    blocked = await gitcode.open_pr({"model.bin": missing})
    await blocked.review()
    await blocked.reaches("ci-pipeline-failed")
    assert "of model.bin cannot be fetched: the LFS server returned 'Object does not exist'" in blocked.status
    assert lfs.download_count == 2


async def test_union_merge_applies_to_the_merge_and_its_backport(gitcode):
    await gitcode.begin({"docs/.gitattributes": "NEWS merge=union\n", "docs/NEWS": "first\n"})
    await gitcode.repo.create_branch("v2")
    await gitcode.repo.commit({"docs/NEWS": "first\nrelease\n"}, branch="v2")
    pr = await gitcode.open_pr({"docs/NEWS": "first\nfrom the PR\n"})
    await gitcode.repo.commit({"docs/NEWS": "first\nfrom the target\n"})
    await pr.comment("/sync v2", by="mei")
    await pr.review()
    await pr.lands()
    assert await gitcode.repo.read("docs/NEWS") == "first\nfrom the target\nfrom the PR\n"
    backport = gitcode.repo.pulls[pr.number + 1]
    assert "release\nfrom the" in await gitcode.repo.read("docs/NEWS", branch=backport.branch)


async def test_binary_attribute_makes_a_conflict_and_a_prs_own_attributes_do_not_resolve_one(gitcode):
    lines = "".join(f"{index}\n" for index in range(20))
    await gitcode.begin({".gitattributes": "*.dat binary\n", "a.dat": lines, "NEWS": "first\n"})
    binary = await gitcode.open_pr({"a.dat": f"start\n{lines}"})
    union = await gitcode.open_pr({"NEWS": "first\nPR\n", ".gitattributes": "NEWS merge=union\n"})
    await gitcode.repo.commit({"a.dat": f"{lines}end\n", "NEWS": "first\ntarget\n"})
    for pr, path in ((binary, "a.dat"), (union, "NEWS")):
        await pr.review()
        assert not pr.merged
        assert f"`{path}`" in pr.status and "**Conflict**" in pr.status
