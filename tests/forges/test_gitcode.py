import pytest

from bot.forges.base import MergeOrder, Refused, Rights, Unavailable
from handlers.facts import Comment, Event, Happening, Obstacle, State
from tests.forges.standin import REPO, TOKEN, Answer, P, R, a_pull, in_pages, seconds, stamp


@pytest.fixture
def forge(client):
    return client("gitcode")


async def test_a_recorded_pull(forge, server, recording):
    server.on("GET", P, recording("gitcode/get_pull_fork_2026"))
    pull = await forge.pull(REPO, 7)
    assert (pull.number, pull.state, pull.author, pull.target) == (557, State.OPEN, "carol", "master")
    assert (pull.title, pull.draft, pull.source_gone) == ("[Feature]权重转换int4-->bf16", False, False)
    assert pull.labels == {"stat/needs-squash", "ascend-cla/yes", "docs-ci-pipeline-success", "ci-pipeline-passed"}
    assert pull.updated_at == seconds("2026-06-15T15:15:06+08:00")
    assert pull.obstacles == (Obstacle.BOT_RIGHTS,)
    assert server.asked[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert server.asked[0].headers["User-Agent"] == "dukou"


async def test_conflicts_and_drafts_are_no_obstacles(forge, server):
    failed = ["conflict", "work_in_progress", "approval_reviewers_required", "approval_approvers_required", "non_ff"]
    checks = {f"{name}_passed": False for name in failed} | {"resolve_discussion_passed": 0}
    server.on("GET", P, a_pull(mergeable_state=checks))
    assert (await forge.pull(REPO, 7)).obstacles == (
        Obstacle.DISCUSSIONS,
        Obstacle.NATIVE_REVIEW,
        Obstacle.FAST_FORWARD,
    )


async def test_a_recorded_list_of_pulls(forge, server, recording):
    server.on("GET", f"{R}/pulls", recording("gitcode/list_pulls_2026"))
    [pull] = [pull async for pull in forge.updated_pulls(REPO, seconds("2026-06-15T19:52:00+08:00"))]
    assert (pull.number, pull.author, pull.obstacles, pull.source_gone) == (567, "grace", (), False)
    assert not await forge.has_merged_pull(REPO, "grace")


async def test_recorded_comments_with_a_reply_and_an_edit(forge, server, recording):
    server.on("GET", f"{P}/comments", recording("gitcode/list_pull_comments_2026")[::-1])
    comments = await forge.comments(REPO, 7)
    assert len(comments) == 21
    assert [(comment.id, comment.author) for comment in comments[8:10]] == [
        ("176153829", "dave"),
        ("176154249", "erin"),
    ]
    assert [comment.id for comment in comments if comment.edited] == ["176109997", "176153829", "176157991"]
    assert comments[-2] == Comment("176159605", "frank", "/lgtm\n/approve", seconds("2026-06-17T19:59:59+08:00"))


async def test_a_recorded_log(forge, server, recording):
    server.on("GET", f"{P}/operate_logs", recording("gitcode/operate_logs_2026"))
    at = seconds("2026-06-30T11:17:38+08:00")
    assert await forge.history(REPO, 7) == [Event(Happening.LABEL_ADDED, at, "alice", label="bug")]


def entry(content, action="other", number=1):
    return {"id": number, "action": action, "content": content, "created_at": stamp(50), "user": {"login": "lin"}}


def pushed(*commits):
    return [Event(Happening.PUSH, 50, "lin", commits)]


@pytest.mark.parametrize(
    ("action", "content", "events"),
    [
        ("commit", "added 1 commit, force_push=true\n\n50f2a196 - Fix", pushed("50f2a196")),
        ("other", "added 1 commit, force_push=true, 50f2a196 - Fix", pushed("50f2a196")),
        ("other", "added 2 commits\r\n* 11111111 - One\r\n* 22222222 - Two", pushed("11111111", "22222222")),
        (
            "other",
            "added 2 commits\n<ul><li>11111111 - a</li><li>22222222 - b</li></ul>",
            pushed("11111111", "22222222"),
        ),
        ("other", "added 2 commits\n11111111 - deadbeef - \u2028deadbeef - <li>deadbeef - x", pushed("11111111")),
        ("other", "added 1 commit\n11111111 - a\ndeadbeef - b", pushed()),
        ("commit", "words that we have never seen", pushed()),
        ("title", "changed title from **a** to **added 1 commit\ndeadbeef - x**", []),
        ("add_mr_issue_link", "Create mr issue link: **added 1 commit** #79", []),
        ("label", "delete label added 1 commit", []),
        ("other", "changed target branch from `a` to `b`", [Event(Happening.RETARGET, 50, "lin")]),
        (
            "label",
            "add label help wanted,  lgtm",
            [Event(Happening.LABEL_ADDED, 50, "lin", label=name) for name in ("help wanted", " lgtm")],
        ),
    ],
)
async def test_log_wording(forge, server, action, content, events):
    server.on("GET", f"{P}/operate_logs", [entry(content, action)])
    assert await forge.history(REPO, 7) == events


async def test_a_long_log_is_read_whole_or_not_at_all(forge, server):
    entries = [entry(f"add label l{number}", "label", number) for number in range(1, 251)]
    server.on("GET", f"{P}/operate_logs", in_pages(entries))
    assert [event.label for event in await forge.history(REPO, 7)] == [f"l{number}" for number in range(1, 251)]
    server.on("GET", f"{P}/operate_logs", entries[:100])
    with pytest.raises(Unavailable, match="same page twice"):
        await forge.history(REPO, 7)


async def test_a_new_comment_is_known_by_its_note_id(forge, server, recording):
    created = recording("gitcode/create_comment_2026")
    server.on("POST", f"{P}/comments", Answer(created, 201), {"id": created["id"]})
    server.on("PATCH", f"{R}/pulls/comments/177884521", b"")
    await forge.edit_comment(REPO, await forge.add_comment(REPO, 7, "你好"), "再见")
    assert [asked.json for asked in server.asked] == [{"body": "你好"}, {"body": "再见"}]
    assert await forge.add_comment(REPO, 7, "hi") is None


async def test_labels_are_added_as_a_bare_list(forge, server, recording):
    server.on("POST", f"{P}/labels", Answer(recording("gitcode/add_labels_2024"), 201))
    await forge.add_labels(REPO, 7, {"fa", "bug"})
    assert [asked.json for asked in server.asked] == [["bug", "fa"]]


async def test_an_error_inside_a_200(forge, server, recording):
    error = recording("gitcode/error_code_200_close_pull_2024")
    server.on("PATCH", P, error)
    server.on("POST", f"{P}/labels", error)
    server.on("GET", P, a_pull(state="closed"), a_pull())
    await forge.close(REPO, 7)
    assert server.asked[0].json == {"state": "closed"}
    with pytest.raises(Unavailable, match="still open"):
        await forge.close(REPO, 7)
    with pytest.raises(Unavailable, match="Error while extracting"):
        await forge.add_labels(REPO, 7, ["lgtm"])


@pytest.mark.parametrize(
    "answer",
    [
        Answer({"message": "401 Unauthorized"}, 401),
        Answer({"error_code": 404, "error_message": "404, token not found"}, 400),
        Answer({"error_code": 404, "error_message": "404, token not found"}, 404),
        Answer({"error_code": 400, "error_message": "Invalid header parameter: private-token, required"}, 400),
        Answer({"error_code": "APIG.0101"}, 404),
        Answer(b"<html>Not Found</html>", 404),
        Answer(b"", 418),
    ],
)
async def test_a_bad_token_or_a_gateway_never_reads_as_absent(forge, server, answer):
    server.on("DELETE", f"{P}/labels/lgtm", answer)
    server.on("GET", f"{R}/collaborators/lin/permission", answer)
    for call in (forge.remove_labels(REPO, 7, ["lgtm"]), forge.rights(REPO, "lin")):
        with pytest.raises(Unavailable):
            await call


@pytest.mark.parametrize(("code", "status"), [(409, 409), (403, 403), (1000, 400)])
async def test_the_error_code_outranks_the_status(forge, server, code, status):
    server.on("PUT", f"{P}/merge", Answer({"error_code": code, "error_message": "不行"}, 400))
    with pytest.raises(Refused) as raised:
        await forge.merge(REPO, 7, MergeOrder("merge", "a" * 40, "T", "M"))
    assert (raised.value.status, raised.value.reason) == (status, "不行")


async def test_a_squash_is_asked_for_both_ways_and_a_merge_rules_it_out(forge, server, recording):
    server.on("PUT", f"{P}/merge", recording("gitcode/merge_ok_2026"))
    for method in ("squash", "merge"):
        await forge.merge(REPO, 7, MergeOrder(method, "a" * 40, "T", "M"))
    both = {"title": "T", "description": "M", "sha": "a" * 40}
    assert [asked.json for asked in server.asked] == [
        both | {"merge_method": "squash", "squash": True, "squash_commit_message": "T\n\nM"},
        both | {"merge_method": "merge", "squash": False},
    ]


async def test_opening_a_pull_twice(forge, server, recording):
    duplicate = Answer({"error_code": 409, "error_message": "Another open merge request already exists: !12"}, 400)
    server.on("POST", f"{R}/pulls", recording("gitcode/create_pull_2026"), duplicate)
    assert [await forge.open_pull(REPO, source="s", target="t", title="T", body="B") for _ in range(2)] == [2, 12]
    assert server.asked[0].json == {"head": "s", "base": "t", "title": "T", "body": "B"}


async def test_rights_go_by_the_recorded_access_level(forge, server, recording):
    for member in recording("gitcode/list_collaborators_2026"):
        server.on("GET", f"{R}/collaborators/{member['login']}/permission", member)
    server.on("GET", f"{R}/collaborators/a%2Fb/permission", Answer({"error_code": 404}, 400))
    assert await forge.rights(REPO, "ascend-robot") == Rights(label=True, merge=True, admin=True)
    assert await forge.rights(REPO, "frank") == Rights(label=True, merge=True, admin=False)
    for outsider in ("member11", "member12", "a/b"):
        assert await forge.rights(REPO, outsider) == Rights(label=False, merge=False, admin=False)
