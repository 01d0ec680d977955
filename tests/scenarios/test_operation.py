"""What the operator sees: webhooks, the commands, switching over."""

import hashlib
import hmac
import signal
from contextlib import suppress

import psutil

from tests.support.world import REPO, RUNNER_TOKEN, until

OLD_STATUS = "Thanks for your pull-request.\n\n## PR Approval Progress\n\nwritten by the robot before us"


async def deliver(world, body, secret=None, event="Note Hook", forge="gitcode"):
    signature = hmac.new((secret or world.forge.webhook_secret).encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-GitCode-Event": event, "X-GitCode-Signature-256": f"sha256={signature}"}
    async with world.http.post(f"{world.url}/webhook/{forge}", data=body, headers=headers) as response:
        await world.settle()
        return response.status


def note(repo):
    return (
        b'{"object_kind": "note", "project": {"path_with_namespace": "%b"}, "user": {"username": "lin"},'
        b' "object_attributes": {"noteable_type": "MergeRequest", "note": "/lgtm"}, "merge_request": {"iid": 1}}'
    ) % repo.encode()


async def test_bad_webhooks_queue_nothing(gitcode):
    await gitcode.begin()
    await gitcode.open_pr()
    gitcode.forge.calls.clear()
    assert await deliver(gitcode, note(REPO), secret="wrong") == 401
    assert await deliver(gitcode, b"not json") == 400
    assert await deliver(gitcode, b" " * (5 << 20)) == 413
    assert await deliver(gitcode, note(REPO), forge="elsewhere") == 404
    assert await deliver(gitcode, b'{"object_kind": "tag_push"}', event="Tag Push Hook") == 200
    assert await deliver(gitcode, note("Someone/else")) == 200
    assert await deliver(gitcode, note("Ascend/../../etc")) == 200
    assert not gitcode.forge.calls
    assert await deliver(gitcode, note(REPO)) == 200
    assert gitcode.forge.calls


async def test_password_mode(world):
    world.settings["forges"][world.kind]["webhook_mode"] = "password"
    await world.begin()
    pr = await world.open_pr()
    assert not pr.status
    world.forge.send_hooks_to(f"{world.url}/webhook/{world.kind}", mode="password")
    await pr.comment("/lgtm", by="lin")
    assert pr.status


async def test_the_token_is_in_no_log_file_or_process_list(world):
    await world.create()
    await world.start_bot_process()
    world.forge.quirks.latency = 0.05
    bot, command_lines = psutil.Process(world.process.pid), set()

    def watch():
        for child in bot.children(recursive=True):
            with suppress(psutil.Error):
                command_lines.add(" ".join(child.cmdline()))
        return pull.comments

    world.forge.fail_next("GET", "/comments$", "503", times=3)
    pull = await world.repo.raw.open_pr(by="mei", files={"src/new.py": ""})
    await until(watch)
    assert any("fetch" in line for line in command_lines)
    files = [path.read_bytes() for path in (world.root / ".dukou").rglob("*") if path.is_file()]
    seen = [*files, world.log.encode(), *map(str.encode, command_lines), repr(world.forge.calls).encode()]
    for secret in (world.forge.token, world.forge.webhook_secret, RUNNER_TOKEN):
        assert not any(secret.encode() in text for text in seen)


async def test_sighup_reloads_and_a_bad_file_changes_nothing(gitcode):
    await gitcode.create()
    entry = gitcode.settings["repos"].pop()
    await gitcode.start_bot_process()
    gitcode.settings["repos"].append(entry)
    gitcode.write_config()
    gitcode.process.send_signal(signal.SIGHUP)
    await until(lambda: "reloaded the settings" in gitcode.log)
    gitcode.config_path.write_text("forges: [\n")
    gitcode.process.send_signal(signal.SIGHUP)
    await until(lambda: "keeping the old settings" in gitcode.log)
    assert (await gitcode.open_pr()).status


async def test_a_mistake_in_the_settings_is_named_without_a_traceback(gitcode):
    gitcode.settings["forges"]["gitcode"]["token"] = "${NO_SUCH_TOKEN}"
    code, output = await gitcode.cli("serve")
    assert code == 1
    assert "config.yaml:" in output
    assert "NO_SUCH_TOKEN" in output
    assert "Traceback" not in output


async def test_shadowing_writes_nothing_and_the_switch_keeps_what_is_proved(world):
    robot, entry = world.forge.bot_login, world.settings["repos"][0]
    entry["shadow"] = True
    await world.begin(tests={"socs": ["A2"]})
    agreed, differing = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    old_status = await differing.comment(OLD_STATUS, by=robot)
    for pr in (agreed, differing):
        await pr.comment("compile", by="mei")
        await pr.comment("/lgtm", by="lin")
        await pr.add_label("ascend-cla/yes", by=robot)
    for label in ("lgtm", "ci-pipeline-passed"):
        await differing.add_label(label, by=robot)
    code, report = await world.cli("shadow-report")
    assert code == 0
    assert "1 of 2 active PRs differ" in report
    assert (
        f"!{differing.number} lgtm: the robot has set it, dukou would not. repo-Ascend/gym: lgtm 1 of 2 (lin)" in report
    )

    await world.poll()
    await world.stop_bot()
    entry["shadow"] = False
    await world.start_bot()
    assert not world.writes

    await differing.comment("Any news?", by="mei")
    assert [comment.id for comment in differing.bot_comments] == [old_status.id]
    assert differing.table == {"repo-Ascend/gym": ("1/2", "0/1")}
    assert differing.labels == {"ascend-cla/yes", "ci-pipeline-passed"}
    await differing.comment("/approve", by="wei")
    assert not differing.merged
    assert differing.labels == {"ascend-cla/yes", "ci-pipeline-running", "lgtm", "approved"}


async def test_explain_shows_the_tree_for_a_pr_seen_or_not(gitcode):
    await gitcode.create()
    gitcode.repo.add_idle_pulls(1)
    await gitcode.start_bot()
    pr = await gitcode.open_pr()
    await pr.comment("/lgtm", by="lin")
    gitcode.forge.calls.clear()
    code, tree = await gitcode.cli("explain", REPO, pr.number)
    assert (code, gitcode.forge.calls) == (0, [])
    assert "✓ cla:" in tree
    assert "✗ lgtm: 1 of 2: lin. Can still vote: wei, zhao" in tree

    await gitcode.stop_bot()
    assert "✗ lgtm: 0 of 2" in (await gitcode.cli("explain", REPO, 1))[1]
    assert (await gitcode.cli("explain", "Someone/else", 1))[0] == 1
    assert not gitcode.writes


async def test_doctor_says_what_to_fix_and_creates_the_webhook(world):
    await world.create()
    code, report = await world.cli("doctor")
    assert code == 1
    assert [line for line in report.splitlines() if line.startswith("✗")] == [
        f"✗ {REPO} webhook: the one for {world.url}/webhook/{world.kind} is missing. `dukou doctor --fix` sets it up."
    ]
    assert (await world.cli("doctor", "--fix"))[0] == 0

    world.forge.cla.down, world.repo.members[world.forge.bot_login] = True, "read"
    _, report = await world.cli("doctor")
    assert [line.split(":")[0] for line in report.splitlines() if line.startswith("✗")] == [
        f"✗ {REPO} rights",
        f"✗ {REPO} webhook",
        "✗ CLA service",
    ]

    world.settings["forges"][world.kind]["token"] = "wrong"
    assert "Check `token`" in (await world.cli("doctor"))[1]


async def test_a_veto_under_the_old_robot_still_stands(gitcode):
    await gitcode.create()
    gitcode.later(-3600)
    vetoed, agreed = await gitcode.open_pr(), await gitcode.open_pr({"src/other.py": ""})
    gitcode.later()
    await vetoed.review()
    await agreed.review()
    await vetoed.comment("/lgtm cancel", by="zhao")
    gitcode.later(3600)
    await gitcode.start_bot()
    for pr in (vetoed, agreed):
        await pr.comment("Any news?", by="kai")
    assert (vetoed.merged, agreed.merged) == (False, True)


async def test_an_unusable_data_folder_is_named(gitcode):
    gitcode.settings["server"]["data_dir"] = "config.yaml/data"
    code, output = await gitcode.cli("serve")
    assert (code, "server.data_dir" in output, "Traceback" in output) == (1, True, False)
