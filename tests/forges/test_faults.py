"""What every client does when the forge misbehaves."""

import asyncio
import time
import traceback

import pytest

from bot.errors import Later
from bot.forges import http
from bot.forges.base import MergeOrder, Refused, Unavailable
from bot.forges.budget import Share
from tests.forges.standin import REPO, SECRET, TOKEN, Answer, P, R, a_comment, a_pull, hang_up, in_pages, stamp

ORDER = MergeOrder("merge", "a" * 40, "Title", "Message")


@pytest.fixture(params=["gitcode", "gitee", "github"])
def forge(request, client):
    return client(request.param)


@pytest.fixture(params=["gitcode", "gitee"])
def v5(request, client):
    return client(request.param)


async def test_a_read_is_tried_three_times_and_each_is_paid_for(forge, server, budget):
    server.on("GET", P, Answer(status=502), hang_up, a_pull(), Answer(status=503))
    assert (await forge.pull(REPO, 7)).number == 7
    with pytest.raises(Unavailable, match="503"):
        await forge.pull(REPO, 7)
    assert len(server.asked) == await budget.used_this_hour() == 6


async def test_case_41_a_write_whose_reply_is_lost_is_not_repeated(forge, server):
    server.on("GET", P, a_pull())
    server.on("PUT", f"{P}/merge", hang_up, Answer(status=502))
    for path in (f"{P}/comments", f"{R}/issues/7/comments"):
        server.on("POST", path, hang_up, Answer(status=502))
    for _ in ("lost", "502"):
        for write in (forge.merge(REPO, 7, ORDER), forge.add_comment(REPO, 7, "hi")):
            await forge.pull(REPO, 7)  # so that the write goes over a connection that is being reused
            with pytest.raises(Unavailable):
                await write
    assert [method for method, _ in server.calls if method != "GET"] == ["PUT", "POST", "PUT", "POST"]


async def test_a_reserved_merge_leaves_even_if_the_account_is_paused_meanwhile(forge, server, budget):
    server.on("PUT", f"{P}/merge", {"merged": True})
    async with budget.reserved():
        await budget.pause(3000)
        await forge.merge(REPO, 7, ORDER)
    assert len(server.asked) == await budget.used_this_hour() == 1


async def test_only_a_clear_success_is_a_merge(forge, server):
    unclear = [b"", {}, {"merged": "yes"}, {"sha": "a" * 40}, [], b"<html>"]
    server.on("PUT", f"{P}/merge", {"merged": 1}, {"merged": False, "message": "冲突"}, *unclear)
    await forge.merge(REPO, 7, ORDER)
    with pytest.raises(Refused, match="冲突"):
        await forge.merge(REPO, 7, ORDER)
    for _ in unclear:
        with pytest.raises(Unavailable):
            await forge.merge(REPO, 7, ORDER)


@pytest.mark.parametrize(
    ("kind", "answer", "pause"),
    [
        ("gitcode", Answer({"error_message": "Limited account:bot"}, 429), 60),
        ("gitcode", Answer({"error_code": 429}, 400, {"Retry-After": "200"}), 200),
        ("gitcode", Answer({"error_code": 429}), 60),
        ("gitcode", Answer({"error_code": 403, "error_message": "Threshold: 50 times per user"}, 403), 60),
        ("gitee", Answer(b"403 Forbidden (Rate Limit Exceeded)", 403), 60),
        ("gitee", Answer(b"", 429, {"Retry-After": "nonsense"}), 60),
        ("gitee", Answer(b"", 429, {"Retry-After": "99999999"}), 3600),
        ("github", Answer({"message": "You have exceeded a secondary rate limit."}, 403), 60),
        ("github", Answer({"message": "Slow down"}, 403, {"Retry-After": "120"}), 120),
    ],
)
async def test_throttling_pauses_the_account(client, server, budget, kind, answer, pause):
    server.on("GET", P, answer)
    with pytest.raises(Later) as raised:
        await client(kind).pull(REPO, 7)
    assert (raised.value.seconds, len(server.asked)) == (pause, 1)
    assert await budget.wait_for(Share.MERGE) > 0


async def test_a_spent_quota_waits_for_its_reset(client, server):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 2000)}
    server.on("GET", P, Answer({"message": "No"}, 403, headers))
    with pytest.raises(Later) as raised:
        await client("github").pull(REPO, 7)
    assert 1000 < raised.value.seconds <= 2000


async def test_a_plain_refusal_is_not_throttling(forge, server, budget):
    server.on("PUT", f"{P}/merge", Answer({"message": "Protected branch"}, 403))
    with pytest.raises(Refused) as raised:
        await forge.merge(REPO, 7, ORDER)
    assert (raised.value.status, raised.value.reason) == (403, "Protected branch")
    assert await budget.wait_for(Share.MERGE) == 0


async def test_secrets_are_in_no_error_and_no_url(forge, server):
    async def garbage(request):
        request.transport.write(f"{TOKEN}\r\n\r\n".encode())
        return await hang_up(request)

    echo = f"{'x' * 490}{TOKEN} and {SECRET}"
    answers = [Answer({"message": echo[start:]}, status) for status in (200, 400, 401, 500) for start in (0, 490)]
    for answer in [*answers, Answer(echo[490:].encode(), 403), {"merged": False, "message": TOKEN}, garbage]:
        server.on("PUT", f"{P}/merge", answer)
        with pytest.raises((Refused, Unavailable)) as raised:
            await forge.merge(REPO, 7, ORDER)
        printed = "".join(traceback.format_exception(raised.value))
        assert TOKEN[:6] not in printed
        assert SECRET not in printed
    assert all(not asked.query and asked.headers["Authorization"].endswith(TOKEN) for asked in server.asked)


async def test_a_redirect_is_not_followed(forge, server):
    server.on("GET", P, Answer(status=302, headers={"Location": f"{server.url}/elsewhere"}))
    with pytest.raises(Unavailable, match="redirected"):
        await forge.pull(REPO, 7)
    assert server.calls == [("GET", P)]


async def test_a_silent_or_endless_forge_is_given_up_on(forge, server, monkeypatch):
    released = asyncio.Event()
    server.on("GET", P, a_pull(body="x" * 2000), lambda _: released.wait())
    monkeypatch.setattr(http, "LARGEST_REPLY_BYTES", 1000)
    with pytest.raises(Unavailable, match="larger than"):
        await forge.pull(REPO, 7)
    monkeypatch.setattr(http, "READ_SECONDS", 0.05)
    with pytest.raises(Unavailable, match="no answer in time"):
        await forge.pull(REPO, 7)
    released.set()


async def test_odd_shapes_are_unavailable(forge, server):
    broken = [{"state": "new"}, {"base": None}, {"labels": {"a": 1}}, {"number": []}, {"updated_at": "soon"}]
    for body in [b"", b"null", b"<html>", b"[" * 100_000, [], {}, 7, *(a_pull() | fields for fields in broken)]:
        server.on("GET", P, body)
        with pytest.raises(Unavailable):
            await forge.pull(REPO, 7)
    for answer in [b"", {}, {"message": "oops"}, [None], [{"id": 1}], Answer({"message": "Not Found"}, 404)]:
        for path in (f"{P}/comments", f"{R}/issues/7/comments", f"{P}/operate_logs", f"{R}/issues/7/events"):
            server.on("GET", path, answer)
        for read in (forge.comments, forge.history):
            with pytest.raises(Unavailable):
                await read(REPO, 7)


async def test_loose_types_and_deleted_accounts_are_read(forge, server):
    loose = a_pull(user=None, head={"sha": "", "repo": None}, body=None, labels=None, title=" [wip] x") | {
        "number": "7"
    }
    server.on("GET", P, loose, str(a_pull(title="?")).replace("'", '"').replace("?", "\\ud800").encode())
    pull = await forge.pull(REPO, 7)
    assert (pull.number, pull.author, pull.body, pull.labels, pull.draft, pull.source_gone) == (
        7,
        "",
        "",
        set(),
        True,
        True,
    )
    assert (await forge.pull(REPO, 7)).title == "?"


@pytest.mark.parametrize(("count", "calls"), [(0, 1), (100, 1), (101, 2), (300, 3)])
async def test_case_14_every_page_of_comments_is_read_once(v5, server, count, calls):
    server.on("GET", f"{P}/comments", in_pages([a_comment(number) for number in range(1, count + 1)]))
    assert [comment.id for comment in await v5.comments(REPO, 7)] == [str(number) for number in range(1, count + 1)]
    assert len(server.asked) == calls


@pytest.mark.parametrize("totals", [True, False])
@pytest.mark.parametrize("honours_direction", [True, False])
async def test_no_change_between_pages_hides_a_comment(v5, server, totals, honours_direction):
    for deleted, added in [(10, False), (140, False), (10, True), (140, True), (None, True)]:
        items = [a_comment(number) for number in range(1, 151)]
        serve = in_pages(items, totals=totals, honours_direction=honours_direction)

        async def then_change(request, items=items, serve=serve, deleted=deleted, added=added):
            answer = await serve(request)
            items[:] = [item for item in items if item["id"] != deleted] + [a_comment(151)] * added
            return answer

        server.on("GET", f"{P}/comments", then_change, serve)
        try:
            seen = {int(comment.id) for comment in await v5.comments(REPO, 7)}
        except Unavailable:
            seen = {int(comment.id) for comment in await v5.comments(REPO, 7)}
        assert seen >= set(range(1, 151)) - {deleted}


async def test_a_list_past_the_page_limit_is_not_cut(v5, server):
    async def endless(request):
        return Answer([a_comment(int(request.query["page"]))], headers={"total_page": "5000"})

    server.on("GET", f"{P}/comments", endless)
    with pytest.raises(Unavailable, match="longer than 100 pages"):
        await v5.comments(REPO, 7)


async def test_the_poll_fetches_a_page_only_when_it_is_reached(v5, server):
    server.on("GET", f"{R}/pulls", in_pages([a_pull(number, updated_at=number) for number in range(1, 2501)]))
    assert (await anext(v5.updated_pulls(REPO, None))).number == 2500
    assert [asked.query for asked in server.asked] == [
        {"state": "all", "sort": "updated", "direction": "desc", "per_page": "100", "page": "1"}
    ]
    assert [pull.number async for pull in v5.updated_pulls(REPO, 2351)] == list(range(2500, 2350, -1))
    assert [asked.query["since"] for asked in server.asked[1:]] == [stamp(2350)] * 2


async def test_a_pull_pushed_onto_the_next_page_comes_once(v5, server):
    pages = [[a_pull(3, 30), a_pull(2, 20)], [a_pull(2, 20), a_pull(1, 10)]]
    server.on("GET", f"{R}/pulls", *(Answer(page, headers={"total_page": "2"}) for page in pages))
    assert [pull.number async for pull in v5.updated_pulls(REPO, 5)] == [3, 2, 1]


async def test_an_ignored_filter_does_not_make_an_author_trusted(v5, server):
    others = [a_pull(number, state="merged", user={"login": "wei"}) for number in range(10, 400)]
    server.on("GET", f"{R}/pulls", in_pages([a_pull(1), a_pull(2, state="closed"), *others]))
    assert not await v5.has_merged_pull(REPO, "lin")
    assert [(asked.query["author"], asked.query["state"]) for asked in server.asked] == [("lin", "merged")]
    assert await v5.has_merged_pull(REPO, "WEI")
    assert not await v5.has_merged_pull(REPO, "")


async def test_labels_go_in_one_call_and_stay_text(v5, server):
    server.on("DELETE", f"{P}/labels/a%3Fb%23c%20%E4%B8%AD,cla%2Fyes", Answer(status=204))
    await v5.remove_labels(REPO, 7, ["cla/yes", "a?b#c 中"])
    await v5.remove_labels(REPO, 7, [])
    await v5.add_labels(REPO, 7, [])
    assert len(server.asked) == 1


async def test_an_absent_label_does_not_save_the_others(v5, server):
    absent = Answer({"message": "Label Not Found"}, 404)
    for names, answer in {"a,b": absent, "a": absent, "b": b""}.items():
        server.on("DELETE", f"{P}/labels/{names}", answer)
    await v5.remove_labels(REPO, 7, ["a", "b"])
    assert server.calls[-1] == ("DELETE", f"{P}/labels/b")


async def test_a_false_404_is_not_a_missing_issue(v5, server):
    server.on("GET", P, a_pull())
    server.on("GET", f"{P}/issues", [{"number": "I4CF12"}], [], Answer({"message": "404 Not Found"}, 404))
    pull = await v5.pull(REPO, 7)
    assert [await v5.has_linked_issue(REPO, pull) for _ in range(2)] == [True, False]
    with pytest.raises(Unavailable):
        await v5.has_linked_issue(REPO, pull)


async def test_repositories_are_named_by_path_and_may_be_a_persons(v5, server):
    server.on("GET", "/orgs/lin/repos", Answer({"message": "Not Found"}, 404))
    own = {"id": 1, "path": "slim", "name": "Model Slim", "full_name": "Lin / Model Slim", "namespace": {"path": "Lin"}}
    server.on("GET", "/users/lin/repos", [own, {"id": 2, "path": "ops", "full_name": "acme/ops"}])
    assert await v5.repositories("lin") == ["lin/slim"]


async def test_a_hook_is_created_or_brought_up_to_date(v5, server):
    url = "https://bot.example/webhook/x"
    server.on("GET", f"{R}/hooks", [], [{"id": 5, "url": url, "password": "old", "note_events": True}])
    server.on("POST", f"{R}/hooks", {})
    server.on("PATCH", f"{R}/hooks/5", {})
    await v5.install_hook(REPO, url)
    await v5.install_hook(REPO, url)
    events = {"merge_requests_events": True, "note_events": True, "push_events": True}
    wanted = {"url": url, "encryption_type": 1, "password": SECRET} | events
    assert [(asked.method, asked.json) for asked in server.asked if asked.json] == [("POST", wanted), ("PATCH", wanted)]
    assert [(hook.url, hook.complete) for hook in await v5.hooks(REPO)] == [(url, False)]
