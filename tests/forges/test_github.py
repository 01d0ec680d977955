import hashlib
import json

import pytest

from bot.errors import Later
from bot.forges import github_api
from bot.forges.base import Hook, MergeOrder, Refused, Rights, Unavailable
from bot.forges.github_api import EtagCache, WritePace
from handlers.facts import Event, Happening, State
from tests.forges.standin import ISSUE, REPO, SECRET, Answer, P, R, a_comment, a_pull, stamp


@pytest.fixture
def forge(client):
    return client("github")


def with_etags(items, server):
    """Its Link leads off the API, and its ETag is that of the page's body alone."""

    async def answer(request):
        page = int(request.query["page"])
        body = json.dumps(items[(page - 1) * 100 : page * 100]).encode()
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return Answer(status=304)
        link = {"Link": f'<{server.url}/elsewhere>; rel="next"'} if len(items) > page * 100 else {}
        return Answer(body, headers={"ETag": etag} | link)

    return answer


async def test_a_recorded_pull_and_a_merged_one(forge, server, recording):
    recorded = recording("github/hook_pull_request_synchronize")["pull_request"]
    server.on("GET", P, recorded, recorded | {"state": "closed", "merged_at": stamp(5)}, recorded | {"state": "closed"})
    pull = await forge.pull(REPO, 7)
    assert (pull.number, pull.state, pull.author, pull.target) == (2, State.OPEN, "Codertocat", "master")
    assert [(await forge.pull(REPO, 7)).state for _ in range(2)] == [State.MERGED, State.CLOSED]


async def test_an_unchanged_poll_is_free(forge, server, budget):
    server.on("GET", f"{R}/pulls", with_etags([a_pull(2, 20), a_pull(1, 10)], server))
    for _ in range(3):
        assert [pull.number async for pull in forge.updated_pulls(REPO, 15)] == [2]
    assert (len(server.asked), await budget.used_this_hour()) == (3, 1)


async def test_a_comment_after_a_full_cached_page_is_seen_and_no_link_is_followed(forge, server):
    items = [a_comment(number) for number in range(1, 101)]
    server.on("GET", f"{ISSUE}/comments", with_etags(items, server))
    server.on("GET", f"{P}/comments", [])
    server.on("GET", f"{P}/reviews", [])
    assert (len(await forge.comments(REPO, 7)), len(server.asked)) == (100, 3)
    items.append(a_comment(101, "/lgtm cancel"))
    assert (await forge.comments(REPO, 7))[-1].body == "/lgtm cancel"
    assert ("GET", "/elsewhere") not in server.calls


async def test_a_deletion_between_pages_is_noticed(forge, server):
    items = [a_comment(number) for number in range(1, 151)]
    serve = with_etags(items, server)

    async def after_a_deletion(request):
        del items[0]
        return await serve(request)

    server.on("GET", f"{ISSUE}/comments", serve, after_a_deletion, serve)
    with pytest.raises(Unavailable, match="changed while it was read"):
        await forge.comments(REPO, 7)


async def test_three_kinds_of_comment_with_one_id(forge, server, recording):
    silent = recording("github/hook_pull_request_review_submitted")["review"]
    review = {"id": 5, "node_id": "R5", "body": "/lgtm", "user": {"login": "wei"}, "submitted_at": stamp(4)}
    changed = review | {"id": 6, "node_id": "R6", "submitted_at": stamp(9)}
    server.on("GET", f"{ISSUE}/comments", [a_comment(5)])
    server.on("GET", f"{P}/comments", [a_comment(5, created_at=stamp(3))])
    server.on("GET", f"{P}/reviews", [review, changed, {"id": 7, "body": "/approve", "state": "PENDING"}, silent])
    nodes = [{"id": "R5", "lastEditedAt": None}, {"id": "R6", "lastEditedAt": stamp(10)}]
    server.on("POST", "/graphql", {"data": {"nodes": nodes}}, {"data": {"nodes": [nodes[0], None]}})
    assert [(comment.id, comment.edited) for comment in await forge.comments(REPO, 7)] == [
        ("line-5", True),
        ("review-5", False),
        ("5", False),
        ("review-6", True),
    ]
    assert server.asked[-1].json["variables"] == {"ids": ["R5", "R6"]}
    with pytest.raises(Unavailable, match="which reviews were edited"):
        await forge.comments(REPO, 7)
    server.on("POST", "/graphql", Answer({"message": "Not Found"}, 404))
    assert [comment.id for comment in await forge.comments(REPO, 7) if not comment.edited] == ["5"]


async def test_dismissed_review_is_not_listed(forge, server):
    review = {"id": 5, "node_id": "R5", "body": "/lgtm", "user": {"login": "wei"}, "submitted_at": stamp(4)}
    server.on("GET", f"{ISSUE}/comments", [])
    server.on("GET", f"{P}/comments", [])
    server.on("GET", f"{P}/reviews", [review, review | {"id": 6, "node_id": "R6", "state": "DISMISSED"}])
    server.on("POST", "/graphql", {"data": {"nodes": [{"id": "R5", "lastEditedAt": None}]}})
    assert [comment.id for comment in await forge.comments(REPO, 7)] == ["review-5"]


async def test_history(forge, server):
    entries = [
        {"event": "labeled", "label": {"name": "a, b"}},
        {"event": "unlabeled", "label": {"name": "lgtm"}},
        {"event": "head_ref_force_pushed", "commit_id": "b" * 40},
        {"event": "base_ref_changed", "actor": None},
    ]
    listed = [
        {"id": at, "created_at": stamp(at), "actor": {"login": "lin"}} | entry for at, entry in enumerate(entries)
    ]
    server.on("GET", f"{ISSUE}/events", listed)
    assert await forge.history(REPO, 7) == [
        Event(Happening.LABEL_ADDED, 0, "lin", label="a, b"),
        Event(Happening.PUSH, 2, "lin", ("b" * 40,)),
        Event(Happening.RETARGET, 3),
    ]


async def test_a_merge_names_its_head(forge, server):
    server.on("PUT", f"{P}/merge", Answer({"message": "Head branch was modified."}, 409))
    with pytest.raises(Refused, match="409: Head branch was modified"):
        await forge.merge(REPO, 7, MergeOrder("squash", "a" * 40, "T", "M"))
    assert server.asked[0].json == {
        "sha": "a" * 40,
        "merge_method": "squash",
        "commit_title": "T",
        "commit_message": "M",
    }


async def test_labels_stay_text(forge, server):
    server.on("POST", f"{ISSUE}/labels", [])
    server.on("DELETE", f"{ISSUE}/labels/%2E%2E", [])
    server.on("DELETE", f"{ISSUE}/labels/cla%2F%7Byes%7D", Answer({"message": "Label does not exist"}, 404))
    await forge.add_labels(REPO, 7, ["b", "a"])
    await forge.remove_labels(REPO, 7, ["cla/{yes}", ".."])
    assert [asked.json for asked in server.asked] == [{"labels": ["a", "b"]}, None, None]


async def test_only_a_merged_pull_of_the_author_counts(forge, server):
    closed = {"state": "closed", "user": {"login": "lin"}}
    merged = closed | {"pull_request": {"merged_at": stamp(5)}}
    others = [closed, closed | {"pull_request": {"merged_at": None}}, merged | {"user": {"login": "wei"}}]
    server.on("GET", f"{R}/issues", others, [closed, merged])
    assert [await forge.has_merged_pull(REPO, "lin") for _ in range(2)] == [False, True]
    assert server.asked[0].query["creator"] == "lin"


async def test_a_duplicate_pull_is_looked_up(forge, server):
    errors = [{"resource": "PullRequest", "code": "custom", "message": "A pull request already exists for acme:topic."}]
    server.on("POST", f"{R}/pulls", Answer({"message": "Validation Failed", "errors": errors}, 422))
    server.on("GET", f"{R}/pulls", [a_pull(3, head={"ref": "topic", "repo": {"full_name": "lin/ops"}}), a_pull(4)])
    assert await forge.open_pull(REPO, source="topic", target="main", title="T", body="") == 4


async def test_a_triager_may_label_but_not_merge(forge, server):
    server.on("GET", f"{R}/collaborators/lin/permission", {"permission": "read", "role_name": "triage"})
    assert await forge.rights(REPO, "lin") == Rights(label=True, merge=False, admin=False)


async def test_a_form_encoded_hook_is_mended(forge, server):
    url = "https://bot.example/webhook/github"
    server.on(
        "GET",
        f"{R}/hooks",
        [{"id": 5, "active": True, "events": ["*"], "config": {"url": url, "content_type": "form"}}],
    )
    server.on("PATCH", f"{R}/hooks/5", {})
    assert await forge.hooks(REPO) == [Hook(url, complete=False)]
    await forge.install_hook(REPO, url)
    sent = server.asked[-1].json
    assert sent["config"] == {"url": url, "content_type": "json", "secret": SECRET}
    server.on("GET", f"{R}/hooks", [{"id": 5} | sent])
    assert await forge.hooks(REPO) == [Hook(url, complete=True)]


def test_writes_are_a_second_apart(monkeypatch):
    monkeypatch.setattr(github_api, "WRITE_GAP_SECONDS", 1)
    pace = WritePace()
    assert [pace.book(now) for now in (100, 100, 100.5, 200)] == [0, 1, 1.5, 0]


async def test_the_last_writes_of_the_hour_are_kept_for_merges(forge, server, monkeypatch):
    monkeypatch.setattr(github_api, "WRITES_PER_HOUR", 2)
    monkeypatch.setattr(github_api, "WRITES_KEPT_FOR_MERGES", 1)
    server.on("GET", P, a_pull())
    server.on("POST", f"{ISSUE}/comments", {"id": 5})
    assert await forge.add_comment(REPO, 7, "one") == "5"
    with pytest.raises(Later):
        await forge.edit_comment(REPO, "5", "two")
    pull = await forge.pull(REPO, 7)
    await forge.prepare_merge(REPO, pull)
    with pytest.raises(Later):
        await forge.prepare_merge(REPO, pull)


def test_the_cache_forgets_what_was_asked_for_longest_ago():
    cache, entry = EtagCache(250), ("etag", None, "x" * 100, None)
    cache["a"] = cache["b"] = entry
    assert cache["a"] == entry
    cache["c"] = entry
    assert set(cache) == {"a", "c"}
