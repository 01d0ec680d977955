import pytest

from bot.forges.base import MergeOrder, Refused, Rights, Unavailable
from handlers.facts import Comment, Event, Happening, Obstacle, State
from tests.forges.standin import REPO, TOKEN, Answer, P, R, a_pull, in_pages, seconds, stamp


@pytest.fixture
def forge(client):
    return client("gitee")


def labels(*names):
    return [{"id": number, "name": name} for number, name in enumerate(names)]


async def test_git_logs_in_as_the_recorded_user_who_is_asked_for_once(forge, server, recording):
    server.on("GET", "/user", recording("gitee/rest_user"))
    remote = await forge.remote(REPO)
    assert (remote.url, remote.user, remote.token) == (f"{server.url}/{REPO}.git", "alice", TOKEN)
    assert (await forge.login(), len(server.asked)) == ("alice", 1)


async def test_a_recorded_pull_waits_for_its_native_gates(forge, server, recording):
    server.on("GET", P, recording("gitee/rest_pull"))
    pull = await forge.pull(REPO, 7)
    assert (pull.number, pull.state, pull.author, pull.target, pull.draft) == (6, State.OPEN, "alice", "master", False)
    assert (pull.obstacles, pull.source_gone) == ((Obstacle.NATIVE_REVIEW, Obstacle.NATIVE_TEST), False)
    await forge.prepare_merge(REPO, pull)
    assert server.calls == [("GET", P)]


async def test_gates_that_are_passed_or_cleared_are_no_obstacle(client, server):
    gated = a_pull(can_merge_check=False, assignees_number=1, testers_number=1, assignees=[{"accept": True}])
    server.on("GET", P, gated | {"can_merge_check": True}, gated)
    server.on("PATCH", P, gated)
    assert [(await client("gitee").pull(REPO, 7)).obstacles for _ in range(2)] == [(), (Obstacle.NATIVE_TEST,)]
    clearing = client("gitee", clear_native_gates=True)
    pull = await clearing.pull(REPO, 7)
    await clearing.prepare_merge(REPO, pull)
    assert (pull.obstacles, server.asked[-1].json) == ((), {"assignees_number": 0, "testers_number": 0})


async def test_recorded_comments(forge, server, recording):
    recorded = recording("gitee/rest_pull_comments")
    server.on("GET", f"{P}/comments", recorded)
    server.on("POST", f"{P}/comments", Answer(recorded[0], 201))
    at = seconds("2021-10-07T09:26:45+08:00")
    assert await forge.comments(REPO, 7) == [Comment("6922557", "alice", "test comment 1", at)]
    assert await forge.add_comment(REPO, 7, "test comment 1") == "6922557"


async def test_a_recorded_log(forge, server, recording):
    server.on("GET", f"{P}/operate_logs", recording("gitee/rest_pull_operate_logs"))
    at = seconds("2020-04-07T22:21:09+08:00")
    assert await forge.history(REPO, 7) == [Event(Happening.LABEL_ADDED, at, "carol", label="enhancement")]


@pytest.mark.parametrize(
    ("action", "content", "events"),
    [
        ("push_code", "", [(Happening.PUSH, "")]),
        ("other", "强制推送了代码", [(Happening.PUSH, "")]),
        ("other", "修改了目标分支", [(Happening.RETARGET, "")]),
        (
            "add_label",
            "添加了标签 lgtm-wei, 推送了",
            [(Happening.LABEL_ADDED, "lgtm-wei"), (Happening.LABEL_ADDED, "推送了")],
        ),
        ("add_label", "添加了<span class='label'>cla/yes</span>标签", [(Happening.LABEL_ADDED, "cla/yes")]),
        ("remove_label", "删除了标签 lgtm", []),
        ("change_title", "修改了标题 添加了标签 lgtm 推送了", []),
    ],
)
async def test_log_wording(forge, server, action, content, events):
    server.on(
        "GET", f"{P}/operate_logs", [{"id": 1, "action_type": action, "content": content, "created_at": stamp(5)}]
    )
    assert [(event.what, event.label) for event in await forge.history(REPO, 7)] == events


@pytest.mark.parametrize(
    ("count", "paged", "calls"), [(99, False, 1), (100, False, 2), (150, False, 1), (150, True, 2)]
)
async def test_a_list_ends_whether_or_not_it_is_paged(forge, server, count, paged, calls):
    everything = labels(*(f"l{number}" for number in range(count)))
    server.on("GET", f"{R}/labels", in_pages(everything, totals=False) if paged else everything)
    assert (len(await forge.repository_labels(REPO)), len(server.asked)) == (count, calls)


async def test_a_list_that_ignores_paging_and_is_shorter_than_its_total_is_unknown(forge, server):
    first_page = labels(*(f"l{number}" for number in range(100)))
    server.on("GET", f"{R}/labels", Answer(first_page, headers={"total_count": "150", "total_page": "2"}))
    with pytest.raises(Unavailable, match="100 of 150 entries"):
        await forge.repository_labels(REPO)


async def test_known_labels_cost_one_call(forge, server):
    server.on("POST", f"{P}/labels", Answer(labels("lgtm", "approved", "bug"), 201))
    await forge.add_labels(REPO, 7, ["lgtm", "approved"])
    assert [asked.json for asked in server.asked] == [["approved", "lgtm"]]


@pytest.mark.parametrize("first", [Answer(b"<html>404</html>", 404), Answer(labels("lgtm"), 201), Answer(b"", 201)])
async def test_a_label_is_created_once_adding_shows_the_need(forge, server, first):
    server.on("POST", f"{P}/labels", first, labels("lgtm", "cla/yes"))
    server.on("GET", f"{P}/labels", labels("lgtm"))
    server.on("GET", f"{R}/labels", labels("lgtm"))
    server.on("POST", f"{R}/labels", Answer({}, 201))
    await forge.add_labels(REPO, 7, ["lgtm", "cla/yes"])
    assert server.calls[-2:] == [("POST", f"{R}/labels"), ("POST", f"{P}/labels")]
    assert [asked.json for asked in server.asked if isinstance(asked.json, dict)] == [
        {"name": "cla/yes", "color": "ededed"}
    ]


async def test_a_label_that_only_an_admin_may_create_holds_back_no_other(forge, server):
    server.on("POST", f"{P}/labels", Answer(b"<html>404</html>", 404), labels("lgtm"))
    server.on("GET", f"{R}/labels", labels("lgtm"))
    server.on("POST", f"{R}/labels", Answer({"message": "新添企业仓库任务标签需要企业管理员权限"}, 401))
    with pytest.raises(Refused, match="create the labels cla/yes by hand: 新添企业"):
        await forge.add_labels(REPO, 7, ["lgtm", "cla/yes"])
    assert server.asked[-1].json == ["lgtm"]


async def test_a_label_that_never_sticks_is_refused(forge, server):
    server.on("POST", f"{P}/labels", [])
    server.on("GET", f"{P}/labels", [])
    server.on("GET", f"{R}/labels", labels("lgtm"))
    with pytest.raises(Refused, match="did not take the labels lgtm"):
        await forge.add_labels(REPO, 7, ["lgtm"])


async def test_merging(forge, server):
    refusals = [
        Answer({"message": "此 Pull Request 未通过设置的审查"}, 405),
        Answer({"messages": ["a is invalid"]}, 400),
    ]
    server.on("PUT", f"{P}/merge", {"merged": True}, *refusals)
    order = MergeOrder("squash", "a" * 40, "T", "M")
    await forge.merge(REPO, 7, order)
    assert server.asked[0].json == {"merge_method": "squash", "title": "T", "description": "M"}
    for reason in ("405: 此 Pull Request 未通过设置的审查", "400: a is invalid"):
        with pytest.raises(Refused, match=reason):
            await forge.merge(REPO, 7, order)


async def test_opening_a_pull_twice(forge, server):
    message = '已存在相同源分支、目标分支的 Pull Request <a href="/acme/ops/pulls/12">!12</a>'
    server.on(
        "POST", f"{R}/pulls", a_pull(12), Answer({"message": message}, 400), Answer({"message": "no branch"}, 400)
    )
    assert [await forge.open_pull(REPO, source="s", target="t", title="T", body="B") for _ in range(2)] == [12, 12]
    with pytest.raises(Refused):
        await forge.open_pull(REPO, source="s", target="t", title="T", body="B")


async def test_rights(forge, server):
    expired = Answer({"message": "401 Unauthorized: Access token is expired"}, 401)
    server.on("GET", f"{R}/collaborators/lin/permission", {"permission": "write"}, Answer(b"<html>", 404), expired)
    assert await forge.rights(REPO, "lin") == Rights(label=True, merge=True, admin=False)
    assert await forge.rights(REPO, "lin") == Rights(label=False, merge=False, admin=False)
    with pytest.raises(Unavailable, match="does not accept the token"):
        await forge.rights(REPO, "lin")
