import base64
import hmac
import json
import time
from urllib.parse import quote

import pytest

from bot.errors import UserError
from bot.forges.base import Delivery, Forged, Malformed, Topic, open_forge
from bot.forges.settings import ForgeSettings
from handlers.facts import Event, Happening
from tests.forges.standin import SECRET, seconds, signature

KINDS = ["gitcode", "gitee", "github", "gitea"]
HEAD = "e0f538eaf7ded5a29cac7068497f455300b3a5ae"
GITEE_REPO = "alice/drone-yml-test"


def reader(kind, **settings):
    """Reading a webhook makes no call, so it gets no session and no budget."""
    usual = {"kind": kind, "token": "t", "webhook_secret": SECRET, "web_url": "http://127.0.0.1:1"}
    return open_forge(ForgeSettings(**usual | settings), None, None)


def signed(body, event="", secret=SECRET):
    """Headers that every kind of forge would accept."""
    now = str(int(time.time() * 1000))
    token = base64.b64encode(hmac.digest(secret.encode(), f"{now}\n{secret}".encode(), "sha256")).decode()
    return {
        "X-GitCode-Signature-256": signature(body, secret),
        "X-Hub-Signature-256": signature(body, secret),
        "X-GitHub-Event": event,
        "X-Gitee-Event": event,
        "X-Gitee-Timestamp": now,
        "X-Gitee-Token": token,
    }


def deliver(kind, hook, event=""):
    body = json.dumps(hook).encode()
    return reader(kind).delivery(signed(body, event), body)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_signature_is_refused_before_the_body_is_read(kind):
    body = b"not JSON"
    right = signed(body)
    passwords = {"X-GitCode-Token": SECRET, "X-Gitee-Token": SECRET}
    for headers in [
        {},
        signed(body, secret="other"),
        passwords,
        *(dict.fromkeys(right, odd) for odd in ("", "密", "\udcff")),
    ]:
        with pytest.raises(Forged):
            reader(kind).delivery(headers, body)
    with pytest.raises(Forged):
        reader(kind, webhook_secret=None).delivery(signed(body, secret=""), body)
    with pytest.raises(Malformed):
        reader(kind).delivery(right, body)


@pytest.mark.parametrize("kind", KINDS)
def test_only_an_object_is_a_webhook(kind):
    for body in (b"", b"[]", b"null", b"\xff", b"[" * 100_000, b"payload=%7B%7D"):
        with pytest.raises(Malformed):
            reader(kind).delivery(signed(body), body)


@pytest.mark.parametrize(
    ("kind", "name", "event"),
    [
        ("gitcode", "gitcode/hook_mr_open_2025", ""),
        ("gitcode", "gitcode/hook_note_pr_2024", ""),
        ("gitee", "gitee/hook_pr_source_branch_changed", "Merge Request Hook"),
        ("github", "github/hook_pull_request_synchronize", "pull_request"),
    ],
)
def test_any_field_may_be_missing_or_of_another_type(recording, kind, name, event):
    hook = recording(name)
    whole = deliver(kind, hook, event)
    assert deliver(kind, {}, event) is None
    for field, value in hook.items():
        for odd in (None, -1, [1], "../?", {"x": 1}):
            inner = [value | {key: odd} for key in value] if isinstance(value, dict) else []
            for replacement in (odd, *inner):
                delivery = deliver(kind, hook | {field: replacement}, event)
                assert delivery is None or (delivery.repo, delivery.number) == (whole.repo, whole.number)


async def test_no_hook_is_installed_without_a_secret():
    with pytest.raises(UserError, match="set webhook_secret"):
        await reader("gitcode", webhook_secret=None).install_hook("acme/ops", "https://bot.example")


@pytest.mark.parametrize(
    ("name", "delivery"),
    [
        ("hook_mr_open_2025", Delivery(Topic.PULL, "judy/testci", 4, "judy", opened_at_head=HEAD)),
        ("hook_mr_open_wip_2024", Delivery(Topic.PULL, "example-org/test1", 4, "****")),
        ("hook_note_pr_2024", Delivery(Topic.COMMENT, "example-org/test1", 4, "****", "/lgtm\n/approve")),
        ("hook_note_issue_2024", None),
        ("hook_push_2026", Delivery(Topic.BRANCH, "judy/testci", sender="judy")),
    ],
)
def test_gitcode_recordings(recording, name, delivery):
    assert deliver("gitcode", recording(f"gitcode/{name}")) == delivery


def gitcode_update(recording, changes=None, **attributes):
    hook = recording("gitcode/hook_mr_open_2025")
    return hook | {
        "changes": changes,
        "object_attributes": hook["object_attributes"] | {"action": "update"} | attributes,
    }


@pytest.mark.parametrize(
    "mark", [{"update_reason": "source update"}, {"act_desc": "source_branch_changed"}, {"oldrev": "b" * 40}]
)
def test_gitcode_marks_a_push_in_three_ways(recording, mark):
    push = Event(Happening.PUSH, seconds("2025-10-01T17:52:20+08:00"), "judy", (HEAD,))
    assert deliver("gitcode", gitcode_update(recording, **mark)) == Delivery(
        Topic.PULL, "judy/testci", 4, "judy", push=push
    )


@pytest.mark.parametrize(
    ("change", "topic"),
    [
        ({"changes": {"labels": {"current": []}}}, Topic.LABELS),
        ({"update_reason": "update label"}, Topic.LABELS),
        ({"changes": {"labels": {}, "target_branch": {"current": "v2"}}}, Topic.PULL),
        ({"state": "merged", "oldrev": "b" * 40}, Topic.PULL),
        ({"action": "something new"}, Topic.PULL),
    ],
)
def test_gitcode_other_updates(recording, change, topic):
    assert deliver("gitcode", gitcode_update(recording, **change)) == Delivery(topic, "judy/testci", 4, "judy")


def test_gitcode_system_notes_tags_and_altered_bodies(recording):
    note = recording("gitcode/hook_note_pr_2024")
    assert deliver("gitcode", note | {"object_attributes": note["object_attributes"] | {"system": True}}) is None
    assert deliver("gitcode", note | {"merge_request": None}).number == 4
    assert deliver("gitcode", recording("gitcode/hook_push_2026") | {"ref": "refs/tags/v1"}) is None
    with pytest.raises(Forged):
        reader("gitcode").delivery(signed(b"{}"), b"{ }")


def test_a_gitcode_password_vouches_for_no_pusher_and_no_head(recording):
    forge, password = reader("gitcode", webhook_mode="password"), {"x-gitcode-token": SECRET}
    opened = json.dumps(recording("gitcode/hook_mr_open_2025")).encode()
    assert forge.delivery(password, opened).opened_at_head == ""
    assert forge.delivery(password, json.dumps(gitcode_update(recording, oldrev="b")).encode()).push.by == ""
    with pytest.raises(Forged):
        forge.delivery(signed(opened), opened)


def as_gitee_sent(hook, event):
    headers = {"X-Gitee-Token": hook["sign"] or hook["password"], "X-Gitee-Timestamp": hook["timestamp"]}
    return headers | {"X-Gitee-Event": f"{event} Hook", "X-Gitee-Ping": "false"}, json.dumps(hook).encode()


GITEE_PUSH = Event(Happening.PUSH, 1633685873, "", ("6168d9dae737b47f00c59fafca10c913a6850c3a",))


@pytest.mark.parametrize(
    ("name", "event", "delivery"),
    [
        ("pr_open", "Merge Request", Delivery(Topic.PULL, GITEE_REPO, 9, "alice")),
        ("pr_close", "Merge Request", Delivery(Topic.PULL, GITEE_REPO, 8, "alice")),
        ("pr_merge", "Merge Request", Delivery(Topic.PULL, GITEE_REPO, 9, "alice")),
        ("pr_update_label", "Merge Request", Delivery(Topic.LABELS, GITEE_REPO, 8, "alice")),
        ("pr_source_branch_changed", "Merge Request", Delivery(Topic.PULL, GITEE_REPO, 7, "alice", push=GITEE_PUSH)),
        ("pr_open_fork", "Merge Request", Delivery(Topic.PULL, "open-euler/syncbot-example", 23, "BobDev")),
        (
            "note_pr_fork",
            "Note",
            Delivery(Topic.COMMENT, "open-euler/syncbot-example", 23, "BobDev", "/sync branch1 branch2"),
        ),
        ("note_pr", "Note", Delivery(Topic.COMMENT, GITEE_REPO, 7, "alice", "comment")),
        ("note_issue", "Note", None),
        ("push", "Push", Delivery(Topic.BRANCH, GITEE_REPO, sender="alice")),
        ("push", "Tag Push", None),
    ],
)
def test_gitee_recordings_with_their_own_credentials(recording, monkeypatch, name, event, delivery):
    hook = recording(f"gitee/hook_{name}")
    monkeypatch.setattr(time, "time", lambda: int(hook["timestamp"]) / 1000 + 30)
    forge = reader(
        "gitee", **{"webhook_mode": "password", "webhook_secret": "sample-password"} if hook["password"] else {}
    )
    assert forge.delivery(*as_gitee_sent(hook, event)) == delivery


def test_a_gitee_signature_may_be_url_encoded_and_lasts_an_hour(recording, monkeypatch):
    hook = recording("gitee/hook_pr_source_branch_changed")
    request = as_gitee_sent(hook | {"sign": quote(hook["sign"], safe="")}, "Merge Request")
    monkeypatch.setattr(time, "time", lambda: GITEE_PUSH.at + 3500)
    assert reader("gitee").delivery(*request).push == GITEE_PUSH
    for skew in (3700, -3700):
        monkeypatch.setattr(time, "time", lambda skew=skew: GITEE_PUSH.at + skew)
        with pytest.raises(Forged, match="clock"):
            reader("gitee").delivery(*request)


def test_a_gitee_ping_is_no_push(recording):
    body = json.dumps(recording("gitee/hook_ping")).encode()
    assert reader("gitee").delivery(signed(body, "Push Hook") | {"X-Gitee-Ping": "true"}, body) is None


GITHUB_PUSH = Event(Happening.PUSH, 1557933633, "Codertocat", ("ec26c3e57ca3a959ca5aad62de7213c562f8c821",))
HELLO = ("Codertocat/Hello-World", 2, "Codertocat")


@pytest.mark.parametrize(
    ("name", "event", "delivery"),
    [
        ("pull_request_synchronize", "pull_request", Delivery(Topic.PULL, *HELLO, push=GITHUB_PUSH)),
        ("pull_request_review_submitted", "pull_request_review", Delivery(Topic.COMMENT, *HELLO)),
        (
            "issue_comment_on_pr",
            "issue_comment",
            Delivery(Topic.COMMENT, "alice/knative-route-demo", 3, "alice", "/build"),
        ),
        ("issue_comment_on_issue", "issue_comment", None),
        ("check_run_completed", "check_run", None),
        ("status", "status", None),
        ("status", "ping", None),
    ],
)
def test_github_recordings(recording, name, event, delivery):
    assert deliver("github", recording(f"github/hook_{name}"), event) == delivery


@pytest.mark.parametrize(("action", "topic"), [("unlabeled", Topic.LABELS), ("enqueued", Topic.PULL)])
def test_github_other_actions(recording, action, topic):
    hook = recording("github/hook_pull_request_synchronize") | {"action": action}
    assert deliver("github", hook, "pull_request") == Delivery(topic, *HELLO)


def test_githubs_published_signature_is_accepted():
    headers = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    with pytest.raises(Malformed):
        reader("github", webhook_secret="It's a Secret to Everybody").delivery(headers, b"Hello, World!")
