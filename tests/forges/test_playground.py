"""The clients and the playground were written apart. Here they must agree."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot.cla import ClaService
from bot.errors import Later
from bot.forges.base import Hook, MergeOrder, Refused, Rights, Topic, Unavailable, open_forge
from bot.forges.settings import ForgeSettings
from bot.playground import Playground
from handlers.facts import Happening, State

REPO = "acme/ops"


@pytest.fixture(params=["gitcode", "gitee", "github"])
async def playground(request, tmp_path):
    async with Playground(tmp_path, kind=request.param) as playground:
        yield playground


@pytest.fixture
async def pr(playground):
    repo = await playground.create_repo(REPO, {"a.py": "1\n"})
    return await repo.open_pr(by="lin", files={"a.py": "2\n"})


@pytest.fixture
def forge(playground, session, budget):
    shared = {name: getattr(playground, name) for name in ("kind", "token", "webhook_secret", "web_url", "api_url")}
    return open_forge(ForgeSettings(**shared), session, budget)


async def test_the_life_of_a_pull(playground, forge, pr):
    assert await forge.repositories("acme") == [REPO]
    assert (await forge.rights(REPO, await forge.login())).merge
    assert await forge.rights(REPO, "nobody") == Rights(label=False, merge=False, admin=False)
    assert forge.head_ref(pr.number) == pr.ref

    own = await forge.add_comment(REPO, pr.number, "状态")
    for number in range(120):
        await pr.comment(f"comment {number}", by="wei")
    playground.advance(5)
    await forge.edit_comment(REPO, own, "新状态")
    comments = await forge.comments(REPO, pr.number)
    assert (len(comments), [comment.body for comment in comments if comment.edited]) == (121, ["新状态"])

    await forge.add_labels(REPO, pr.number, ["lgtm", "acme-cla/yes"])
    await forge.remove_labels(REPO, pr.number, ["acme-cla/yes", "absent"])
    assert await forge.repository_labels(REPO) >= {"lgtm", "acme-cla/yes"}
    playground.quirks.logs_pushes = True
    await pr.push(files={"b.py": "1\n"})
    head = await pr.squash()
    await pr.repo.create_branch("v2")
    await pr.retarget("v2")
    history = await forge.history(REPO, pr.number)
    assert {event.label for event in history if event.what is Happening.LABEL_ADDED} == {"lgtm", "acme-cla/yes"}
    push = [event for event in history if event.what is Happening.PUSH][-1]
    detailed = playground.kind != "gitee"
    assert (push.by, push.names(head), history[-1].what is Happening.RETARGET) == ("lin", detailed, detailed)

    pull = await forge.pull(REPO, pr.number)
    assert (pull.labels, pull.target, pull.obstacles, pull.source_gone) == ({"lgtm"}, "v2", (), False)
    assert not await forge.has_linked_issue(REPO, pull)
    assert not await forge.has_merged_pull(REPO, "lin")
    await forge.prepare_merge(REPO, pull)
    await forge.merge(REPO, pr.number, MergeOrder("squash", head, "The title", "The message"))
    assert (await pr.repo.git("log", "-1", "--format=%B", "v2")).startswith("The title\n\nThe message")
    assert [pull.state async for pull in forge.updated_pulls(REPO, pull.updated_at)] == [State.MERGED]
    assert await forge.has_merged_pull(REPO, "lin")


async def test_a_review_that_says_something(forge, pr):
    await pr.review("/lgtm", by="wei")
    assert [(comment.author, comment.body) for comment in await forge.comments(REPO, pr.number)] == [("wei", "/lgtm")]


async def test_a_pull_of_our_own(forge, pr):
    await pr.repo.create_branch("revert/1")
    await pr.repo.commit({"a.py": "3\n"}, branch="revert/1")
    first, again = [await forge.open_pull(REPO, source="revert/1", target="master", title="T", body="") for _ in "ab"]
    await forge.close(REPO, first)
    assert (again, (await forge.pull(REPO, first)).state) == (first, State.CLOSED)
    await pr.delete_fork()
    assert (await forge.pull(REPO, pr.number)).source_gone


async def test_refusals_and_faults(playground, forge, pr):
    order = MergeOrder("merge", pr.head, "T", "M")
    playground.quirks.allowed_merge_methods = ["squash"]
    for playground.quirks.refusal_style in (405, 409, "400/405", "400/409", 200):
        with pytest.raises(Refused):
            await forge.merge(REPO, pr.number, order)
    playground.quirks.allowed_merge_methods = ["merge"]
    playground.fail_next("PUT", "merge", "lost")
    with pytest.raises(Unavailable):
        await forge.merge(REPO, pr.number, order)
    assert (await forge.pull(REPO, pr.number)).state is State.MERGED
    playground.quirks.calls_per_hour = 1
    with pytest.raises(Later):
        await forge.pull(REPO, pr.number)


async def test_webhooks(playground, forge, pr):
    requests = asyncio.Queue()

    async def receive(request):
        requests.put_nowait((request.headers, await request.read()))
        return web.Response()

    async def delivered():
        await playground.hooks_sent()
        return [found for _ in range(requests.qsize()) if (found := forge.delivery(*requests.get_nowait()))]

    async with RawTestServer(receive) as receiver:
        url = str(receiver.make_url("/webhook"))
        for _ in "ab":
            await forge.install_hook(REPO, url)
        assert await forge.hooks(REPO) == [Hook(url, complete=True)]
        await pr.comment("/lgtm", by="wei")
        await pr.add_label("bug")
        head = await pr.push(files={"b.py": "1\n"})
        await pr.repo.commit({"c.py": "1\n"})
        comment, label, push, branch = await delivered()
    assert (comment.topic, comment.repo, comment.number, comment.comment) == (Topic.COMMENT, REPO, pr.number, "/lgtm")
    assert (label.topic, push.push.commits, branch.topic) == (Topic.LABELS, (head,), Topic.BRANCH)


@pytest.mark.parametrize("playground", ["gitcode"], indirect=True)
async def test_the_cla_service(playground, redis, session):
    playground.cla.sign("lin+npu@example.com")
    answers = {"lin+npu@example.com": True, "wei@example.com": False}
    assert await ClaService(redis, session).signed(playground.cla.check_url, answers, refresh=False) == answers
