"""The client against a real Gitea, whose pages hold three entries here."""

import asyncio
import itertools
from dataclasses import replace

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from redis.asyncio import Redis

from bot.forges import gitea_timeline
from bot.forges.base import Hook, MergeOrder, Refused, Rights, Topic, Unavailable, open_forge
from bot.forges.budget import Budget
from bot.forges.settings import ForgeSettings
from bot.git.process import Git, Remote
from bot.store.embedded import embedded_store
from handlers.facts import Happening, State
from tests.support.gitea import running_gitea
from tests.support.gitea_relay import run_relay
from tests.support.world import until

pytestmark = pytest.mark.asyncio(loop_scope="module")
module_fixture = pytest_asyncio.fixture(scope="module", loop_scope="module")
SCOPES = ["write:repository", "write:issue", "read:user", "read:organization"]
NAMES = (f"acme/ops-{number}" for number in itertools.count())


@module_fixture
async def gitea(tmp_path_factory):
    async with running_gitea(tmp_path_factory.mktemp("gitea"), page_size=3) as gitea:
        await gitea.create_users("bot", "lin", "wei")
        await gitea.create_token("bot", SCOPES)
        yield gitea


@module_fixture
async def connect(gitea, tmp_path_factory):
    async with (
        embedded_store(tmp_path_factory.mktemp("store")) as url,
        Redis.from_url(url) as redis,
        aiohttp.ClientSession() as session,
    ):
        budget = Budget(redis, "gitea", 100_000, 100_000)
        yield lambda **more: open_forge(ForgeSettings(**gitea.settings("bot", **more)), session, budget)


@pytest.fixture
def forge(connect):
    return connect(webhook_secret="new secret")


@pytest_asyncio.fixture(loop_scope="module")
async def repo(gitea):
    return await gitea.create_repo(next(NAMES), {"a.py": "1\n"}, writers=["bot", "wei"])


@pytest_asyncio.fixture(loop_scope="module")
async def pr(gitea, repo):
    return await gitea.open_pull(repo, by="lin", files={"a.py": "2\n"})


async def make_admin(gitea, repo):
    await gitea.api("PUT", f"/repos/{repo}/collaborators/bot", {"permission": "admin"})


async def test_accounts_and_repositories(gitea, forge, connect, pr):
    assert await forge.login() == "bot"
    assert pr.repo in await forge.repositories("acme")
    assert pr.fork in await forge.repositories("lin")
    assert await forge.rights(pr.repo, "bot") == Rights(label=True, merge=True, admin=False)
    await make_admin(gitea, pr.repo)
    assert await forge.rights(pr.repo, "bot") == Rights(label=True, merge=True, admin=True)
    assert await forge.rights(pr.repo, "lin") == Rights(label=False, merge=False, admin=False)
    for absent in (forge.pull(pr.repo, 99), forge.repositories("nobody"), forge.edit_comment(pr.repo, "9999", "x")):
        with pytest.raises(Refused, match="404"):
            await absent
    with pytest.raises(Unavailable, match="does not accept the token"):
        await connect(token="0" * 40).pull(pr.repo, pr.number)


async def test_comments_of_every_kind_and_their_edits(gitea, forge, pr):
    own = await forge.add_comment(pr.repo, pr.number, "状态")
    for text in ("one", "two"):
        await pr.comment(text, by="wei")
    line = {"path": "a.py", "new_position": 1}
    for index in range(4):
        review = {"event": "COMMENT", "body": f"review {index}", "comments": [line | {"body": f"line {index}"}]}
        await gitea.api("POST", f"{pr.path}/reviews", review, by="wei")
    await gitea.api("POST", f"{pr.path}/reviews", {"body": "draft", "comments": [line | {"body": "unsent"}]}, by="bot")
    comments = await forge.comments(pr.repo, pr.number)
    in_reviews = [f"{kind} {index}" for index in range(4) for kind in ("line", "review")]
    assert [comment.body for comment in comments] == ["状态", "one", "two", *in_reviews, "draft"]
    assert (comments[0].id, comments[0].author, len({comment.id for comment in comments})) == (own, "bot", 12)

    await asyncio.sleep(1)  # an edit within the second of writing does not show
    await forge.edit_comment(pr.repo, own, "新状态")
    await gitea.api("PATCH", f"/repos/{pr.repo}/issues/comments/{comments[-2].id}", {"body": "/lgtm"}, by="wei")
    assert [comment.body for comment in await forge.comments(pr.repo, pr.number) if comment.edited] == [
        "新状态",
        "/lgtm",
    ]


async def test_labels_are_created_when_needed(forge, pr):
    names = {"lgtm", "acme-cla/yes", "帮助 wanted?", "1"}
    await forge.add_labels(pr.repo, pr.number, names)
    assert await pr.labels() == (await forge.pull(pr.repo, pr.number)).labels == names
    await forge.remove_labels(pr.repo, pr.number, names - {"lgtm"} | {"absent"})
    await forge.add_labels(pr.repo, pr.number, ["acme-cla/yes"])
    assert await pr.labels() == {"lgtm", "acme-cla/yes"}
    assert await forge.repository_labels(pr.repo) == names
    history = await forge.history(pr.repo, pr.number)
    assert {(event.what, event.by) for event in history} == {(Happening.LABEL_ADDED, "bot")}
    assert sorted(event.label for event in history) == sorted([*names, "acme-cla/yes"])


async def test_history_of_pushes_and_a_retarget(gitea, forge, pr, tmp_path):
    async def history():
        return [(event.what, event.by, event.commits) for event in await forge.history(pr.repo, pr.number)]

    first = pr.head
    assert await history() == []
    second = await pr.push({"b.py": "1\n"})
    assert await history() == [(Happening.PUSH, "lin", (second,))]
    git, remote = Git(tmp_path / "mirror.git"), await forge.remote(pr.repo)
    await git.run("init", "--bare")
    await git.run("fetch", remote.url, forge.head_ref(pr.number), remote=remote)
    assert await git.text("rev-parse", "FETCH_HEAD") == second
    third = await git.text("commit-tree", "-p", first, "-m", "Amended", f"{second}^{{tree}}")
    fork = Remote(f"{gitea.url}/{pr.fork}.git", "lin", gitea.tokens["lin"])
    await git.run("push", "--force", fork.url, f"{third}:refs/heads/{pr.branch}", remote=fork)
    await pr.wait_for_head(third)
    assert await history() == [(Happening.PUSH, "lin", (third,))]
    await git.run("push", "--force", fork.url, f"{first}:refs/heads/{pr.branch}", remote=fork)
    await pr.wait_for_head(first)
    assert await history() == [(Happening.PUSH, "lin", (first,))]

    await gitea.commit(pr.repo, "v2", {"c.py": "1\n"}, start="main")
    await gitea.api("PATCH", pr.path, {"base": "v2"}, by="wei")
    assert (await history())[-2:] == [(Happening.RETARGET, "wei", ()), (Happening.PUSH, "", (first,))]
    assert (await forge.pull(pr.repo, pr.number)).target == "v2"


async def test_the_first_push_to_an_empty_pull_is_a_push(gitea, forge, repo):
    await gitea.api("POST", f"/repos/{repo}/branches", {"new_branch_name": "empty"})
    fields = {"head": "empty", "base": "main", "title": "Nothing yet"}
    number = (await gitea.api("POST", f"/repos/{repo}/pulls", fields, by="wei"))["number"]
    await forge.add_comment(repo, number, "/lgtm")
    head = await gitea.commit(repo, "empty", {"a.py": "2\n"}, by="wei")
    [push] = await until(lambda: forge.history(repo, number))
    assert push.names(head)


@pytest.mark.parametrize(("method", "parents"), [("merge", 2), ("squash", 1), ("rebase", 1)])
async def test_a_merge_needs_the_expected_head(gitea, forge, pr, method, parents):
    order = MergeOrder(method, pr.head, "The title", "The message")
    await pr.push({"a.py": "3\n"})
    await forge.prepare_merge(pr.repo, await forge.pull(pr.repo, pr.number))
    with pytest.raises(Refused, match="409"):
        await forge.merge(pr.repo, pr.number, order)
    assert not await forge.has_merged_pull(pr.repo, "lin")

    await forge.merge(pr.repo, pr.number, replace(order, head=pr.head))
    assert (await forge.pull(pr.repo, pr.number)).state is State.MERGED
    assert (await pr.state(), await gitea.read_file(pr.repo, "a.py")) == ("merged", "3\n")
    landed = await gitea.api("GET", f"/repos/{pr.repo}/git/commits/main")
    assert len(landed["parents"]) == parents
    assert landed["commit"]["message"].startswith("Change files" if method == "rebase" else "The title\n\nThe message")
    assert [await forge.has_merged_pull(pr.repo, author) for author in ("lin", "wei")] == [True, False]


async def test_opening_listing_and_closing(gitea, forge, repo):
    for index in range(4):
        await gitea.commit(repo, f"revert/{index}", {"a.py": f"{index}0\n"}, start="main")
    for index in (0, 1, 2, 3, 0):
        assert (
            await forge.open_pull(repo, source=f"revert/{index}", target="main", title="WIP: x", body="") == index + 1
        )
    await asyncio.sleep(1)  # times are whole seconds
    await forge.close(repo, 2)
    latest, *others = [pull async for pull in forge.updated_pulls(repo, None)]
    assert (latest.number, latest.state, latest.draft, latest.author) == (2, State.CLOSED, True, "bot")
    assert sorted(pull.number for pull in others) == [1, 3, 4]
    assert [pull async for pull in forge.updated_pulls(repo, latest.updated_at)] == [latest]
    assert not await forge.has_merged_pull(repo, "bot")


async def test_linked_issues_and_a_deleted_fork(gitea, forge, pr):
    issue = (await gitea.api("POST", f"/repos/{pr.repo}/issues", {"title": "A bug"}))["number"]
    pull = await forge.pull(pr.repo, pr.number)
    bodies = {
        f"Fixes #99, closes: #{issue}": True,
        f"resolves {gitea.url}/{pr.repo}/issues/{issue}": True,
        f"Fixes #{pr.number}, see #{issue}": False,
        f"<!-- Fixes #{issue} -->": False,
    }
    assert {body: await forge.has_linked_issue(pr.repo, replace(pull, body=body)) for body in bodies} == bodies
    await gitea.api("DELETE", f"/repos/{pr.fork}", by="lin")
    assert (pull.source_gone, (await forge.pull(pr.repo, pr.number)).source_gone) == (False, True)


async def test_giteas_own_webhooks(gitea, forge, connect, repo):
    requests = asyncio.Queue()

    async def receive(request):
        requests.put_nowait((request.headers, await request.read()))
        return web.Response()

    async def delivered():
        return forge.delivery(*await asyncio.wait_for(requests.get(), 30))

    async with RawTestServer(receive) as receiver:
        url = str(receiver.make_url("/webhook/gitea"))
        await make_admin(gitea, repo)
        await connect(webhook_secret="old secret").install_hook(repo, url)
        await forge.install_hook(repo, url)
        assert await forge.hooks(repo) == [Hook(url, complete=True)]

        pr = await gitea.open_pull(repo, by="lin", files={"a.py": "3\n"})
        opened = await delivered()
        while opened.topic is Topic.BRANCH:  # the first commit's, if Gitea came to it late
            opened = await delivered()
        assert (opened.topic, opened.repo, opened.number, opened.opened_at_head) == (Topic.PULL, repo, 1, pr.head)

        await pr.comment("/lgtm", by="wei")
        comment = replace(opened, topic=Topic.COMMENT, sender="wei", comment="/lgtm", opened_at_head="")
        assert await delivered() == comment
        for verdict in ("APPROVED", "COMMENT", "REQUEST_CHANGES"):
            await gitea.api("POST", f"{pr.path}/reviews", {"event": verdict, "body": "/lgtm"}, by="wei")
            assert await delivered() == comment

        await pr.push({"a.py": "4\n"})
        push = (await delivered()).push
        assert (push.by, push.commits) == ("lin", (pr.head,))

        await gitea.commit(repo, "main", {"b.py": "1\n"})
        assert (await delivered()).topic is Topic.BRANCH
        await gitea.api("POST", f"/repos/{repo}/tags", {"tag_name": "v1"})
        assert await delivered() is None
        await forge.add_labels(repo, pr.number, ["lgtm"])
        assert await delivered() == replace(comment, topic=Topic.LABELS, sender="bot", comment="")


@pytest_asyncio.fixture(loop_scope="module", params=["1.25", "1.26", "29"])
async def relay(gitea, request):
    async with run_relay(gitea, request.param) as relay:
        yield relay


async def test_entries_after_empty_timeline_pages_are_read(gitea, connect, relay, pr):
    forge = connect(api_url=relay.url)
    await pr.add_review("/hold", by="wei", path="a.py", line_count=10)
    await pr.add_review("draft", by="lin", path="a.py", line_count=10, event="PENDING")
    await pr.comment("/lgtm cancel", by="wei")
    head = await pr.push({"b.py": "1\n"})
    bodies = [comment.body for comment in await forge.comments(pr.repo, pr.number)]
    assert bodies[:11] == [*(f"line {index}" for index in range(10)), "/hold"]
    assert bodies[-1] == "/lgtm cancel"
    assert [event.commits for event in await forge.history(pr.repo, pr.number)] == [(head,)]


@pytest.mark.parametrize("change", ["push", "label"])
async def test_an_event_after_an_invisible_draft_is_read(connect, relay, pr, change):
    forge = connect(api_url=relay.url)
    await pr.add_review("draft", by="lin", path="a.py", line_count=10, event="PENDING")
    await (pr.push({"b.py": "1\n"}) if change == "push" else forge.add_labels(pr.repo, pr.number, ["ready"]))
    [event] = await forge.history(pr.repo, pr.number)
    assert event.what is (Happening.PUSH if change == "push" else Happening.LABEL_ADDED)


async def test_a_deletion_between_timeline_pages_skips_no_entry(gitea, connect, relay, pr):
    forge, labels = connect(api_url=relay.url), [f"label-{index}" for index in range(5)]
    comment_ids = [await pr.comment("to be deleted", by="wei") for _ in range(8)]
    await forge.add_labels(pr.repo, pr.number, labels)
    await forge.remove_labels(pr.repo, pr.number, labels)

    async def delete_oldest_comment(_):
        if comment_ids:
            await gitea.api("DELETE", f"/repos/{pr.repo}/issues/comments/{comment_ids.pop(0)}", by="wei")

    relay.after_timeline_page = delete_oldest_comment
    assert sorted(event.label for event in await forge.history(pr.repo, pr.number)) == labels
    assert not comment_ids


async def test_a_review_beyond_the_search_limit_makes_the_comments_unknown(forge, pr, monkeypatch):
    monkeypatch.setattr(gitea_timeline, "MAX_EMPTY_PAGES", 2)
    await pr.add_review("/hold", by="wei", path="a.py", line_count=12)
    with pytest.raises(Unavailable, match="lacks 1 of the pull request's reviews"):
        await forge.comments(pr.repo, pr.number)


async def test_an_unpaged_list_that_is_shorter_than_its_total_is_unknown(connect):
    async def send_truncated_list(_):
        return web.json_response([], headers={"X-Total-Count": "31"})

    async with RawTestServer(send_truncated_list) as server:
        with pytest.raises(Unavailable, match="0 of 31 entries"):
            await connect(api_url=str(server.make_url("/api/v1"))).comments("acme/ops", 1)


async def test_a_short_timeline_costs_two_calls_and_plain_comments_none(connect, relay, pr):
    forge = connect(api_url=relay.url)
    await pr.comment("/lgtm", by="wei")
    assert (len(await forge.comments(pr.repo, pr.number)), relay.timeline_pages) == (1, [])
    assert (await forge.history(pr.repo, pr.number), relay.timeline_pages) == ([], [2, 1])
