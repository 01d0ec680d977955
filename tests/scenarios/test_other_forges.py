"""The main path on a real Gitea, which we did not write, and on the playground's GitHub."""

import pytest

from tests.support.gitea import running_gitea
from tests.support.gitea_relay import run_relay
from tests.support.world import FILES, ON_CPU, REPO, World, rules_file, until


async def test_a_pr_from_a_fork_is_reviewed_tested_merged_and_ported_on_gitea(gitcode, tmp_path):
    world = gitcode
    async with running_gitea(tmp_path / "gitea") as gitea:
        await gitea.create_users("robot", "mei", "lin", "wei")
        attributes = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
        await gitea.create_repo(REPO, FILES | rules_file(tests=ON_CPU) | attributes, admins=["robot"])
        await gitea.commit(REPO, "main", {"model.bin": "weights"})
        assert (await gitea.read_file(REPO, "model.bin")).startswith("version https://git-lfs")
        await gitea.commit(REPO, "v2.1", {"VERSION": "2.1\n"}, start="main")
        world.settings["forges"]["gitea"] = gitea.settings("robot", webhook_secret="hook-secret", poll_seconds=3600)
        world.settings["repos"][0]["forge"] = "gitea"
        code, report = await world.cli("doctor", "--fix")
        assert code == 0, report
        await world.start_bot()
        await world.start_runner()

        async def has(pull, *labels):
            return set(labels) <= await pull.labels()

        async def says(pull, text):
            return any(text in body for body in await pull.comments(by="robot"))

        pull = await gitea.open_pull(REPO, by="mei", files={"tests/test_new.py": "def test_new():\n    assert 0\n"})
        await until(lambda: has(pull, "ascend-cla/yes"))
        await pull.comment("compile\n/sync v2.1", by="mei")
        await until(lambda: has(pull, "ci-pipeline-failed"))
        await pull.push({"tests/test_new.py": "def test_new():\n    assert open('model.bin').read() == 'weights'\n"})
        await until(lambda: has(pull, "ci-pipeline-passed"))
        await pull.comment("/lgtm", by="lin")
        await until(lambda: says(pull, "(1/2)"))
        await pull.comment("/approve", by="wei")
        await until(lambda: says(pull, "| v2.1 | Open."))
        assert await pull.state() == "merged"
        assert await pull.labels() == {"ascend-cla/yes", "ci-pipeline-passed", "lgtm", "approved"}
        assert len(await pull.comments(by="robot")) == 3

        port = type(pull)(gitea, REPO, pull.number + 1, "robot", REPO, "", "")
        await until(lambda: has(port, "ascend-cla/yes"))
        await port.comment("/lgtm", by="lin")
        await port.comment("/approve", by="wei")
        await until(lambda: says(pull, "| v2.1 | Merged."))
        for branch in ("main", "v2.1"):
            assert "weights" in await gitea.read_file(REPO, "tests/test_new.py", branch)


@pytest.mark.parametrize("is_review", [False, True], ids=["31st entry", "review after 100 line comments"])
async def test_a_hold_beyond_the_first_timeline_page_blocks_the_merge_on_gitea(gitcode, tmp_path, is_review):
    world = gitcode
    async with running_gitea(tmp_path / "gitea") as gitea, run_relay(gitea, "1.26") as relay:
        await gitea.create_users("robot", "mei", "lin", "wei")
        await gitea.create_repo(REPO, FILES | rules_file(), admins=["robot"])
        world.settings["forges"]["gitea"] = gitea.settings(
            "robot", api_url=relay.url, webhook_secret="hook-secret", poll_seconds=3600
        )
        world.settings["repos"][0]["forge"] = "gitea"
        exit_code, report = await world.cli("doctor", "--fix")
        assert exit_code == 0, report
        await world.start_bot()
        pull = await gitea.open_pull(REPO, by="mei", files={"src/new.py": "NEW = 1\n"})

        async def has_labels(*labels):
            return set(labels) <= await pull.labels()

        async def is_merged():
            return await pull.state() == "merged"

        await until(lambda: has_labels("ascend-cla/yes"))
        await pull.comment("/approve", by="wei")
        await until(lambda: has_labels("approved"))
        if is_review:
            await pull.add_review("/hold", by="wei", path="src/new.py", line_count=100)
        else:
            for index in range(30 - len(await gitea.api("GET", f"{pull.issue_path}/timeline"))):
                await pull.comment(f"remark {index}", by="mei")
            await pull.comment("/hold", by="wei")
        await pull.comment("/lgtm", by="lin")
        await until(lambda: has_labels("lgtm", "approved", "do-not-merge/hold"))
        assert not await is_merged()

        await pull.comment("/hold cancel", by="wei")
        await until(is_merged)
        await world.stop_bot()


@pytest.fixture
async def github(tmp_path):
    async with World(tmp_path, "github") as world:
        yield world


async def test_on_github_a_push_in_the_last_instant_merges_nothing(github):
    await github.begin(lgtm_need_nums=1)
    pr = await github.open_pr()
    pr.before_merge = lambda: pr.raw.push({"src/evil.py": ""})
    await pr.comment("/approve", by="wei")
    assert not pr.merged
    assert "refused" not in pr.status

    github.later()
    await pr.comment("/approve", by="wei")
    await pr.lands()
