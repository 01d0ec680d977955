import hmac
import json
from datetime import UTC, datetime

import aiohttp
import pytest

from bot.playground.dialects.gitee.webhooks import signature

KINDS = ["gitcode", "gitee", "github"]


def issue(kind):
    return "issues/1" if kind == "github" else "pulls/1"


@pytest.fixture
async def pr(repo):
    return await repo.open_pr(by="lin", files={"a": "a"})


@pytest.mark.parametrize("kind", KINDS)
async def test_recent_updates_are_found_among_idle_pulls(forge, repo, api, kind):
    idle = repo.add_idle_pulls(250, comments=[("wei", "/lgtm")])
    since = datetime.fromtimestamp(int(forge.now()), UTC).isoformat()
    await idle[6].comment("Still wanted?", by="wei")
    forge.advance(2)
    await idle[2].add_label("stale", by="wei")
    path = "issues" if kind == "github" else "pulls"

    recent = await api("GET", path, params={"since": since, "sort": "updated"})
    assert [pull["number"] for pull in recent.data] == [3, 7]
    page = await api("GET", "pulls", params={"per_page": 500, "page": 2})
    assert [pull["number"] for pull in page.data] == list(range(150, 50, -1))
    if kind == "github":
        assert page.links["next"]["url"].query["page"] == "3"
    else:
        assert (page.headers["total_count"], page.headers["total_page"]) == ("250", "3")


async def test_gitcode_logs_pushes_and_may_show_a_stale_head(forge, repo, pr, api):
    forge.quirks.stale_head = True
    second = await pr.push({"b": "b"}, message="Second")
    await pr.squash()
    await repo.create_branch("v2")
    await pr.retarget("v2")

    log = (await api("GET", "pulls/1/operate_logs?sort=asc")).data
    assert [entry["content"] for entry in log] == [
        f"added 1 commit\n\n{second[:8]} - Second",
        f"added 1 commit, force_push=true\n\n{pr.head[:8]} - {pr.title}",
        "changed target branch from **master** to **v2**",
    ]
    assert (await api("GET", "pulls/1")).data["head"]["sha"] == second


@pytest.mark.parametrize("kind", ["gitee"])
async def test_gitee_labels_must_exist_and_gates_must_pass(forge, pr, api):
    assert (await api("POST", "pulls/1/labels", ["cla/yes"])).status == 404
    assert (await api("POST", "labels", {"name": "no spaces", "color": "00ff00"})).status == 400
    assert (await api("POST", "labels", data={"name": "cla/yes", "color": "00ff00"})).status == 201
    await api("POST", "pulls/1/labels", ["cla/yes"])
    await api("DELETE", "pulls/1/labels/cla%2Fyes")
    assert pr.label_history == [("add", "cla/yes", forge.bot_login), ("remove", "cla/yes", forge.bot_login)]

    forge.quirks.native_gates = True
    assert "审查" in (await api("PUT", "pulls/1/merge")).data["message"]
    await api("POST", "pulls/1/review", {"force": True})
    assert "测试" in (await api("PUT", "pulls/1/merge")).data["message"]
    await api("PATCH", "pulls/1", {"testers_number": 0})
    assert (await api("PUT", "pulls/1/merge")).data["merged"] is True


@pytest.mark.parametrize("kind", ["github"])
async def test_github_does_not_charge_for_an_unchanged_reply(pr, api):
    first = await api("GET", "issues/1/timeline")
    cached = {"If-None-Match": first.headers["ETag"]}
    again = await api("GET", "issues/1/timeline", headers=cached)
    assert (again.status, again.headers["x-ratelimit-remaining"]) == (304, first.headers["x-ratelimit-remaining"])
    await pr.comment("/lgtm", by="wei")
    await pr.squash()
    changed = await api("GET", "issues/1/timeline", headers=cached)
    assert {entry["event"] for entry in changed.data} == {"committed", "commented", "head_ref_force_pushed"}


@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [("gitcode", 429, "Threshold"), ("gitee", 403, "(Rate Limit Exceeded)"), ("github", 403, "secondary rate limit")],
)
async def test_throttling_lasts_a_minute(forge, api, status, words):
    forge.quirks.calls_per_minute = 1
    await api("GET", "/user")
    assert words in str((await api("GET", "/user")).data)
    forge.advance(60)
    await api("GET", "/user")
    await api("GET", "/user", headers={"Authorization": "Bearer wrong"})
    assert [call.status for call in forge.calls] == [200, status, 200, status]


@pytest.mark.parametrize(
    ("style", "status", "code"), [(405, 405, 405), (409, 409, 409), ("400/409", 400, 409), (200, 200, None)]
)
async def test_styles_of_refusing_a_merge(forge, pr, api, style, status, code):
    pr.refuse_merge, forge.quirks.refusal_style = "Frozen", style
    reply = await api("PUT", "pulls/1/merge", {})
    assert (reply.status, reply.data.get("error_code"), pr.merged) == (status, code, False)
    assert "Frozen" in reply.data.values()
    assert (await api("GET", "pulls/1")).data["mergeable_state"]["state"] is True


@pytest.mark.parametrize(
    ("how", "outcome", "done"),
    [("503", 503, 0), ("429", 429, 0), ("502", 502, 1), ("lost", "cut", 1), ("hang", "timed out", 1)],
)
async def test_a_fault_strikes_once(forge, pr, api, how, outcome, done):
    seen = []

    async def look():
        seen.append(len(pr.comments))

    async def post(seconds):
        try:
            return (
                await api("POST", "pulls/1/comments", {"body": "Hi"}, timeout=aiohttp.ClientTimeout(seconds))
            ).status
        except TimeoutError:
            return "timed out"
        except aiohttp.ClientConnectionError:
            return "cut"

    forge.fail_next("POST", "comments$", how, then=look)
    assert [await post(0.3 if how == "hang" else 60), await post(60)] == [outcome, 201]
    assert seen == [done]


def test_gitees_signature_matches_a_recorded_one(shared):
    recorded = json.loads((shared / "forges/samples/gitee/hook_pr_open.json").read_text())
    assert signature("sample-secret", recorded["timestamp"]) == recorded["sign"]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_hook_made_through_the_api_gets_signed_echoes(forge, pr, api, receiver, kind):
    v5 = {"url": receiver.url, "password": "s3", "encryption_type": 1, "note_events": True}
    github = {"config": {"url": receiver.url, "secret": "s3", "content_type": "json"}, "events": ["issue_comment"]}
    await api("POST", "hooks", github if kind == "github" else v5)
    await pr.push({"unwanted": "event"})
    await api("POST", f"{issue(kind)}/comments", {"body": "你好"})
    await forge.hooks_sent()

    [(headers, body)] = receiver.received
    assert "你好".encode() in body
    if kind == "gitee":
        assert headers["X-Gitee-Token"] == signature("s3", headers["X-Gitee-Timestamp"])
    else:
        name = "X-Hub-Signature-256" if kind == "github" else "X-GitCode-Signature-256"
        assert headers[name] == "sha256=" + hmac.new(b"s3", body, "sha256").hexdigest()


async def test_held_hooks_keep_their_moment_and_go_in_the_order_asked(forge, pr, receiver):
    forge.send_hooks_to(receiver.url, mode="password")
    forge.quirks.hooks = "drop"
    await pr.comment("Lost", by="wei")
    forge.quirks.hooks = "hold"
    first = pr.head
    await pr.comment("/lgtm", by="wei")
    await pr.push({"b": "b"})
    assert receiver.received == []

    await forge.release_hooks(order=lambda held: [held[1], held[0], held[0]])
    heads = [json.loads(body)["merge_request"]["last_commit"]["id"] for _, body in receiver.received]
    assert heads == [pr.head, first, first]
    assert {headers["X-GitCode-Token"] for headers, _ in receiver.received} == {forge.webhook_secret}


async def test_the_cla_service(forge):
    async def check(email):
        async with aiohttp.request("GET", forge.cla.check_url, params={"email": email}) as reply:
            return (await reply.json())["data"]

    forge.cla.sign("lin+npu@example.com")
    forge.cla.outdated.add("old@example.com")
    assert await check("lin+npu@example.com") == {"signed": True, "version_matched": True}
    assert await check("old@example.com") == {"signed": True, "version_matched": False}
    assert (await check("new@example.com"))["signed"] is False
    forge.cla.down = True
    assert (await check("lin+npu@example.com"))["error_code"] == "cla.system_error"
