import os

import pytest

from bot.git.process import Git, GitError, Remote
from bot.playground import Change, Executable, Refused, Submodule

KINDS = ["gitcode", "gitee", "github"]


@pytest.fixture
async def clone(tmp_path, forge, repo):
    """Runs git in an empty repository, with the forge's token."""
    git = Git(tmp_path / "clone.git")
    await git.run("init", "--bare")

    async def run(*args, token=forge.token, **options):
        remote = Remote(f"{repo.web_url}.git", forge.bot_login, token)
        args = [remote.url if arg == "origin" else arg for arg in args]
        return (await git.run(*args, remote=remote, **options)).decode().strip()

    return run


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("method", "parents", "added"), [("merge", 2, 3), ("squash", 1, 1), ("rebase", 1, 2)])
async def test_each_merge_method_lands_both_sides(repo, api, kind, method, parents, added):
    pr = await repo.open_pr(by="lin", files={"ops/add.py": "one\n2\n3\n4\n5\n"})
    await pr.push({"README.md": None}, message="Drop the readme")
    base = await repo.commit({"ops/add.py": "1\n2\n3\n4\nfive\n"})
    title, text = ("commit_title", "commit_message") if kind == "github" else ("title", "description")

    reply = await api("PUT", "pulls/1/merge", {"merge_method": method, title: "Title", text: "Why"})

    assert reply.data["sha"] == await repo.tip()
    assert await repo.read("ops/add.py") == "one\n2\n3\n4\nfive\n"
    assert await repo.read("README.md") is None
    assert len((await repo.git("log", "-1", "--format=%P")).split()) == parents
    assert await repo.git("rev-list", "--count", f"{base}..master") == str(added)
    assert await repo.git("log", "-1", "--format=%B") == ("Drop the readme" if method == "rebase" else "Title\n\nWhy")
    assert (await api("PUT", "pulls/1/merge", {})).status == 405
    assert (pr.state, pr.merges) == ("merged", 1)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_conflict_shows_and_stops_the_merge(repo, api):
    pr = await repo.open_pr(by="lin", files={"README.md": "Mine\n"})
    base = await repo.commit({"README.md": "Theirs\n"})
    assert (await api("GET", "pulls/1")).data["mergeable"] is False
    assert (await api("PUT", "pulls/1/merge", {})).status == 405
    with pytest.raises(Refused):
        await pr.rebase()
    assert await repo.tip() == base


@pytest.mark.parametrize("kind", KINDS)
async def test_only_github_heeds_the_expected_head(repo, api, kind):
    pr = await repo.open_pr(by="lin", files={"a": "a"})
    pr.before_merge = lambda: pr.push({"late": "unreviewed"})
    reply = await api("PUT", "pulls/1/merge", {"sha": pr.head})
    assert (reply.status, await repo.read("late")) == ((409, None) if kind == "github" else (200, "unreviewed"))


async def test_every_kind_of_file_survives_squash_and_rebase(repo):
    odd = 'a "b"\\\n文.txt'
    pr = await repo.open_pr(by="lin", files={"run.sh": Executable("true"), "vendor": Submodule("1" * 40)})
    await pr.push_commits([Change({odd: b"\0\xff"}), Change({"ops": "now a file", "ops/add.py": None}, email="x@y.z")])
    assert await repo.git("log", "--format=%ae", f"master..{pr.head}") == "x@y.z\nlin@example.com\nlin@example.com"
    await pr.squash()
    base = await repo.commit({"other": ""})
    await pr.rebase()

    assert await repo.git("rev-parse", f"{pr.ref}^") == base
    entries = (await repo.git("ls-tree", "-z", pr.head)).split("\0")[:-1]
    modes = {entry.partition("\t")[2]: entry[:6] for entry in entries}
    plain = dict.fromkeys(["README.md", odd, "ops", "other"], "100644")
    assert modes == plain | {"run.sh": "100755", "vendor": "160000"}


@pytest.mark.parametrize("kind", KINDS)
async def test_fetching_heads_and_abandoned_commits(forge, repo, clone, kind):
    idle = repo.add_idle_pulls(60)
    pr = await repo.open_pr(by="lin", files={"a": "a"})
    first = pr.head
    await pr.force_push(await idle[0].push({"b": "b"}))
    refs = "refs/merge-requests" if kind == "gitcode" else "refs/pull"

    # Asking for this many commits makes git compress its request.
    await clone("fetch", "origin", f"{refs}/*/head:refs/pr/*", first)

    fetched = await clone("rev-parse", "refs/pr/1", "refs/pr/60", "refs/pr/61", f"{first}^{{commit}}")
    assert fetched.split() == [idle[0].head, idle[59].head, pr.head, first]
    assert forge.git_requests == 3
    with pytest.raises(GitError, match="not our ref"):
        await clone("fetch", "origin", "1" * 40)
    with pytest.raises(GitError, match="could not read Username"):
        await clone("fetch", "origin", token="wrong")


@pytest.mark.parametrize("kind", KINDS)
async def test_pushing_moves_branches_and_their_pull_requests(repo, api, clone):
    await clone("fetch", "origin", "master:master")
    blob = await clone("hash-object", "-w", "--stdin", stdin=os.urandom(2_000_000))
    tree = await clone("mktree", stdin=f"100644 blob {blob}\tlarge\n".encode())
    first = await clone("commit-tree", tree, "-p", "master", "-m", "First")
    second = await clone("commit-tree", tree, "-p", first, "-m", "Second")
    repo.protected.add("master")

    with pytest.raises(GitError, match="protected branches"):
        await clone("push", "origin", f"{first}:refs/heads/master")
    await clone("push", "origin", f"{first}:refs/heads/revert")
    wanted = {"title": "Revert", "head": "revert", "base": "master"}
    assert (await api("POST", "pulls", wanted)).data["number"] == 1
    assert (await api("POST", "pulls", wanted)).status in (400, 409, 422)
    await clone("push", "origin", f"{second}:refs/heads/revert")

    assert (await api("GET", "pulls/1")).data["head"]["sha"] == await repo.tip(repo.pulls[1].ref) == second
    assert await repo.read("large") is None
