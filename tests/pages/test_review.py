"""The pages about PRs, people and queues, and the record of a merge."""

import json

from bot.operations import Pause
from bot.store.dossier import Row, Stage
from bot.store.index import Landing
from bot.web.pages.queue import expected_times, pace
from handlers.commands import COMMANDS
from tests.support.pages import BASE, OPERATOR_TOKEN, data, get, metrics, multiply, served
from tests.support.world import REPO


async def inbox(world, login):
    sections = (await data(world, f"/inbox/{login}"))["sections"]
    return {each["duty"]: [entry["pull"]["number"] for entry in each["pulls"]] for each in sections if each["pulls"]}


async def test_a_pr_from_its_first_vote_to_the_record_of_its_merge(world):
    await world.begin()
    assert not (await data(world, "/"))["repos"][0]["active"]
    assert (await data(world, "/queue"), (await data(world, "/pool"))["hosts"]) == ({"queues": []}, [])
    pr = await world.open_pr({"src/util.py": "A = 1\n", "src/ops/add.py": "B = 1\n"})
    unsigned = await world.open_pr(by="eve")
    await world.open_pr(draft=True, title="[WIP] Not yet")
    assert await inbox(world, "Wei") == {"asked": [pr.number, unsigned.number]}, "a draft waits for no reviewer"
    assert await inbox(world, "eve") == {"own": [unsigned.number]}

    await pr.comment("/lgtm", by="lin")
    await pr.comment("/approve", by="wei")
    assert (await inbox(world, "chen"), await inbox(world, "sun")) == ({"last": [pr.number]}, {"asked": [pr.number]})
    first_head = pr.head
    world.later()
    await pr.push({"src/ops/add.py": "B = 2\n"})

    world.forge.calls.clear()
    page = await data(world, f"{BASE}/pulls/{pr.number}")
    ops, root = page["modules"]
    assert (ops["files"], ops["lgtm"]["voters"], root["lgtm"]["voters"]) == (["src/ops/add.py"], [], ["lin", "wei"])
    assert "-B = 1\n+B = 2" in page["lapses"][0]["diffs"]["src/ops/add.py"]
    assert [check["actors"] for check in page["checks"] if not check["passed"]] == [
        {"role": "reviewers", "logins": ["chen", "lin", "sun"]}
    ]
    assert [moment["what"] for moment in page["history"]] == ["opened", "said", "said", "pushed"]
    assert "下一步由谁处理" in (await get(world, f"{BASE}/pulls/{pr.number}", **{"Accept-Language": "zh-CN,en"}))[1]
    assert (await data(world, "/"))["repos"][0]["counts"].items() >= {"review": 1, "author": 2}.items()
    assert not world.forge.calls

    world.later()
    await pr.comment("/lgtm", by="sun")
    await pr.comment("/approve", by="chen")
    assert pr.merged
    assert await inbox(world, "chen") == {}
    merge = (await data(world, f"{BASE}/pulls/{pr.number}"))["merge"]
    assert [(vote["login"], vote["head"], vote["modules"]) for vote in merge["evidence"]["votes"]] == [
        ("lin", first_head, [f"repo-{REPO}"]),
        ("wei", first_head, [f"repo-{REPO}"]),
        ("sun", pr.head, ["src/ops"]),
        ("chen", pr.head, ["src/ops"]),
    ]
    assert (merge["commit"], merge["by_bot"]) == (await world.repo.tip(), True)
    assert merge["evidence"]["tree"] == await world.repo.git("rev-parse", "master^{tree}")

    await unsigned.merge_by_hand()
    exported = (await get(world, f"{BASE}/merges.jsonl"))[1]
    by_bot, by_hand = sorted(map(json.loads, exported.splitlines()), key=lambda merge: merge["number"])
    assert (by_bot, by_hand["by_bot"], by_hand["evidence"]["unmet"]) == (merge, False, ["cla", "review"])
    assert await world.cli("export", REPO) == (0, exported)

    redis = world.service.bot.redis
    expiring = [name async for name in redis.scan_iter() if await redis.ttl(name) > 0]
    await redis.delete(*expiring)
    assert f"lin /lgtm on {first_head[:12]}" in (await world.cli("explain", REPO, pr.number))[1]
    assert (await data(world, f"{BASE}/pulls/{pr.number}"))["merge"] == merge


async def test_long_lists_come_a_page_at_a_time(world):
    await world.begin()
    pr = await world.open_pr()
    await multiply(world, [pr], 60)
    pages = [await data(world, f"{BASE}/pulls?page={page}") for page in (1, 2, 3, 4)]
    assert [len(page["pulls"]) for page in pages] == [25, 25, 10, 0]
    assert len({pull["number"] for page in pages for pull in page["pulls"]}) == pages[0]["open"] == 60
    assert (await inbox(world, "wei"))["asked"] == list(range(1059, 1049, -1)), "the oldest first"
    last = (await data(world, "/inbox/wei?duty=asked&page=3"))["sections"][0]["pulls"][-1]
    assert last["pull"]["number"] == pr.number
    assert await get(world, f"{BASE}/pulls?page=-1") == (400, "`page` must be a whole number from 0 to 10000.")
    assert "has not looked at this PR" in (await get(world, f"{BASE}/pulls?number=77"))[1]

    await pr.close()
    assert [pull["number"] for pull in (await data(world, f"{BASE}/pulls?stage=closed"))["pulls"]] == [pr.number]
    assert (await data(world, "/inbox/wei"))["sections"][-1]["paging"]["total"] == 59
    families = (await data(world, "/commands"))["families"].values()
    assert {command["name"] for family in families for command in family} == set(COMMANDS)


async def test_an_operator_pauses_and_resumes_a_queue(world, monkeypatch):
    await world.begin()
    monkeypatch.setenv("DUKOU_OPERATOR_TOKEN", OPERATOR_TOKEN)
    code, said = await world.cli("pause", REPO, "mastr", "--server", world.url)
    assert (code, "has no branch mastr" in said) == (1, True)
    await Pause(repo=REPO, branch="master").carry_out(served(world).bot)
    first, second = await world.open_pr({"a.txt": "a"}), await world.open_pr({"b.txt": "b"})
    await second.review()
    await first.review()

    queue = (await data(world, "/queue"))["queues"][0]["queue"]
    assert [(each["pull"]["number"], each["expected_at"]) for each in queue["entries"]] == [(2, None), (1, None)]
    assert (await data(world, f"{BASE}/pulls/1"))["place"]["place"] == 2
    assert f"dukou resume {REPO} master" in (await data(world, "/"))["troubles"][0]["text"]["zh"]
    before = await metrics(world)
    assert before["dukou_merge_queue_length", "master", "gitcode", REPO] == 2
    assert before["dukou_merge_queue_stopped", "master", "gitcode", REPO, "paused"] == 1

    assert (await world.cli("resume", REPO, "master", "--server", world.url))[0] == 0
    await first.lands()
    queue = (await data(world, "/queue"))["queues"][0]["queue"]
    assert (queue["entries"], {pull["number"] for pull in queue["merged"]}) == ([], {1, 2})
    after, waits = await metrics(world), ("dukou_merge_queue_wait_seconds_count", "gitcode")
    assert after[waits] - before.get(waits, 0) == 2
    assert after["dukou_event_to_verdict_seconds_count", "gitcode"] >= 8


def test_the_expected_time_follows_the_tests_and_the_recent_pace():
    assert pace([Landing(3, 50, 400), Landing(2, 0, 200), Landing(1, 0, 100)]) == 100

    def times(*entries, turn=100):
        rows = [Row(n, "", "", "", 0, Stage.QUEUED, 0, tested_on=on) for n, (on, _) in enumerate(entries, 1)]
        return expected_times(rows, [end for _, end in entries], turn)

    assert times(((), 50), ((1,), 20), ((), 30), ((), None)) == [50, 50, 30, 150]
    assert times(((), 50), ((), None), ((), None), turn=None) == [50, None, None]
    assert times(((), float("inf")), ((1,), 20), ((), 30)) == [None, None, 30]


async def test_health_fails_with_a_worker_or_the_store(world):
    await world.begin()
    assert await get(world, "/healthz", None) == (200, "ok")
    await world.service.stop()
    assert await get(world, "/healthz", None) == (503, "Stalled: gitcode, test runs.")
    assert "Work has stalled" in (await get(world, "/", None))[1]

    await world.service.bot.redis.shutdown(nosave=True)
    assert await get(world, "/healthz", None) == (503, "The store does not answer.")
    assert (await get(world, "/queue"))[0] == 503
    assert (await metrics(world, None))["dukou_healthy",] == 0


async def test_the_difference_since_a_vote_hides_nothing_and_says_where_it_is_cut(world):
    await world.begin()
    pr = await world.open_pr({"a.py": "A = 1\n", "b.py": "B = 1\n"})
    await pr.comment("/lgtm", by="lin")
    world.later()
    await pr.push({"a.py": "A = 2\x0c-import os\u202e\n"})
    page = (await get(world, f"{BASE}/pulls/1"))[1]
    assert '<span class="good">+A = 2&lt;U+000C&gt;-import os&lt;U+202E&gt;</span>' in page
    assert "cut short" not in page
    await pr.push({"b.py": "B = 2\n" * 400})
    assert (await get(world, f"{BASE}/pulls/1"))[1].count("cut short") == 1


async def test_a_closed_pr_asks_nothing_of_anyone_and_a_blank_title_still_links(world):
    await world.begin()
    pr = await world.open_pr(title="\u200b")
    assert (await data(world, f"{BASE}/pulls"))["pulls"][0]["title"] == "!1"
    assert "nobody has to act" not in (await get(world, f"{BASE}/pulls/1"))[1]
    await pr.close()
    assert "nobody has to act" in (await get(world, f"{BASE}/pulls/1"))[1]


async def test_a_pr_says_that_older_rules_stand_in_for_a_broken_file(world):
    await world.begin()
    await world.open_pr()
    await world.repo.commit({".infra/dukou.yaml": "modules: [\n"})
    await world.poll()
    warning, finding = (note["en"] for note in (await data(world, f"{BASE}/pulls/1"))["notes"])
    assert "last good rules stay in force" in warning
    assert ".infra/dukou.yaml" in finding
