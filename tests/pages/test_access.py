"""A private repository shows nothing without a token."""

import aiohttp
import pytest

from bot.config import load_config
from bot.errors import UserError
from bot.web.visibility import ask_forge, public_names
from tests.support.pages import BASE, OPERATOR_TOKEN, VIEWER_TOKEN, data, get, metrics, served, set_public
from tests.support.world import ON_CPU, REPO, RUNNER_TOKEN, World, until

WAITS = "import os, time\n\ndef test_hush():\n    while not os.path.exists({!r}):\n        time.sleep(0.02)\n"


async def test_a_private_repository_leaks_nothing(world):
    await world.begin(tests=ON_CPU)
    await world.repo.create_branch("hush-branch")
    go_on = world.root / "go-on"
    pr = await world.open_pr({"tests/test_hush.py": WAITS.format(str(go_on))}, title="hush title", target="hush-branch")
    await pr.comment("compile", by="mei")

    async def work():
        return next(
            (c["work"] for host in (await data(world, "/pool"))["hosts"] for c in host["cards"] if c["work"]), None
        )

    await until(work)
    job = await work()
    run = f"{BASE}/runs/{job['run']}"
    logs = f"/logs/{(await data(world, run))['secret']}/"
    shared = ["/queue", "/pool", "/inbox/wei", "/commands"]
    own = [f"{BASE}/pulls", f"{BASE}/pulls/1", run, f"{run}/logs/{job['log']}"]
    shared += [*(f"{path}.json" for path in shared), "/", "/index.json", "/metrics", "/healthz"]
    own += [
        *(f"{path}.json" for path in own),
        f"{BASE}/merges.jsonl",
        logs,
        f"{logs}junit.xml",
        f"{logs}{job['log']}.log",
    ]

    async def assert_hidden():
        for token in (None, RUNNER_TOKEN):
            for path in shared:
                status, text = await get(world, path, token)
                assert (status, [word for word in ("hush", "gym", job["run"]) if word in text.lower()]) == (200, []), (
                    path
                )
            for path in own:
                absent = path.replace("gym", "abc").replace(logs, f"/logs/{'0' * 32}/")
                (status, text), (_, other) = await get(world, path, token), await get(world, absent, token)
                assert (status, text.replace("gym", "abc")) == (404, other), "private looks just like absent"

    await assert_hidden()
    assert "A private repository" in (await get(world, "/pool", None))[1]
    assert (await metrics(world, None))["dukou_open_pulls", "gitcode", "(private)", "testing"] == 1
    assert (await metrics(world))["dukou_open_pulls", "gitcode", REPO, "testing"] == 1
    go_on.touch()
    await pr.reaches("ci-pipeline-passed")
    await pr.review()
    await pr.lands()

    for token in (VIEWER_TOKEN, OPERATOR_TOKEN):
        assert {(await get(world, path, token))[0] for path in own} == {200}
    await set_public(world)
    assert {(await get(world, path, None))[0] for path in own} == {200}
    assert all(
        "hush" in text for _, text in [await get(world, path, None) for path in ("/", "/queue", "/pool", "/metrics")]
    )
    await set_public(world, False)
    await assert_hidden()


async def test_signing_in_lets_one_read_and_never_act(world):
    await world.begin()
    async with aiohttp.ClientSession(world.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as visitor:

        async def sign_in(token, back):
            response = await visitor.post("/sign-in", data={"token": token, "back": back})
            return response.status, str(response.url)

        assert (await sign_in("wrong", ""))[0] == 403
        assert await sign_in(f" {OPERATOR_TOKEN}\n", f"{BASE[1:]}/pulls") == (200, f"{world.url}{BASE}/pulls")
        assert await sign_in(OPERATOR_TOKEN, f"//{world.forge.web_url[7:]}") == (200, f"{world.url}/")
        order = {"kind": "pause", "repo": REPO, "branch": "master"}
        for headers in ({}, *({"Authorization": f"Bearer {token}"} for token in (VIEWER_TOKEN, RUNNER_TOKEN))):
            assert (await visitor.post("/operator", json=order, headers=headers)).status == 401
        await visitor.post("/sign-out")
        assert (await visitor.get(f"{BASE}/pulls")).status == 404


@pytest.mark.parametrize("kind", ["gitcode", "gitee", "github"])
async def test_the_forge_is_asked_once_whether_a_repository_is_public(tmp_path, kind):
    async with World(tmp_path, kind) as world:
        await world.create()
        world.repo.private = False
        await world.start_bot()
        await until(lambda: public_names(world.service.bot.sites[kind]))
        assert (await get(world, f"/r/{kind}/{REPO}/pulls", None))[0] == 200
        assert sum(call.path.lower().endswith(f"/repos/{REPO.lower()}") for call in world.forge.calls) == 1
        await set_public(world, False)
        assert (await get(world, f"/r/{kind}/{REPO}/pulls", None))[0] == 404


@pytest.mark.parametrize(("token", "complaint"), [("short", "at least 16"), (RUNNER_TOKEN, "same as another token")])
async def test_a_weak_or_shared_token_is_refused(world, token, complaint):
    world.settings["server"]["viewer_token"] = token
    with pytest.raises(UserError, match=complaint) as refusal:
        load_config(world.write_config())
    assert token not in str(refusal.value)


async def test_a_repository_that_the_forge_refuses_to_tell_about_is_private_at_once(world, monkeypatch):
    await world.begin()
    await set_public(world)
    monkeypatch.setattr(world.forge.traffic, "_turn_away", lambda: world.forge.dialect.error(403, "No access"))
    await ask_forge(served(world))
    assert (await get(world, f"{BASE}/pulls", None))[0] == 404


async def test_one_failing_repository_does_not_keep_the_others_private(world, monkeypatch):
    monkeypatch.setattr("bot.web.visibility.ROUND_SECONDS", 0.01)
    await world.create()
    (await world.forge.create_repo("Ascend/open", files={"README.md": ""})).private = False
    world.settings["repos"].append({"forge": "gitcode", "name": "Ascend/open"})
    world.forge.fail_next("GET", f"(?i)/repos/{REPO}$", "error_in_200", times=10**6)
    await world.start_bot()
    await until(lambda: public_names(world.service.bot.sites["gitcode"]))
    assert [(await get(world, f"/r/gitcode/{name}/pulls", None))[0] for name in ("Ascend/open", REPO)] == [200, 404]
