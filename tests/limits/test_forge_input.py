"""What reaches the bot from forges and visitors. The tests share one process, under one cap."""

import asyncio
import gzip
import itertools
import json

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot import edit_review
from bot.web import webhooks
from tests.forges.standin import a_comment, a_pull, signature
from tests.rules.helpers import DUKOU, sources
from tests.support.cap import cap
from tests.support.world import REPO, Pull, World, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

MEGABYTE = b" " * 2**20
GIGABYTE_PACKED = gzip.compress(MEGABYTE) * 1024


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(MEGABYTE)


async def packed(request):
    return web.Response(body=GIGABYTE_PACKED, headers={"Content-Encoding": "gzip"})


async def nested(request):
    return web.Response(body=b"[" * 60_000)


async def heavy_pages(request):
    page = [a_comment(int(request.query["page"]), "x" * 2**22)]
    return web.json_response(page, headers={"total_page": "100"})


async def countless_pages(request):
    return web.json_response([a_comment(1)], headers={"total_page": "10000", "total_count": "1000000"})


class Rogue:
    """A forge and a CLA service. Each answer is given to one PR or address, until the test takes it back."""

    def __init__(self):
        self.answers = {}

    async def handle(self, request):
        if answer := self.answers.get(request.query.get("email") or request.path.partition("/pulls/")[2]):
            return await answer(request)
        if request.path.endswith("/user"):
            return web.json_response({"login": "dukou-bot"})
        return web.json_response([] if request.path.endswith(("/pulls", "/comments")) else {})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    rogue = Rogue()
    async with RawTestServer(rogue.handle) as server, World(tmp_path_factory.mktemp("limits"), "gitcode") as world:
        world.rogue = rogue
        await world.create()
        forges, repos = world.settings["forges"], world.settings["repos"]
        forges["rogue"] = forges["gitcode"] | {"api_url": str(server.make_url("/api"))}
        repos.append({"forge": "rogue", "name": REPO})
        world.unsigned = await world.forge.create_repo("Ascend/cla", files={DUKOU: "tests: false"})
        cla = {"check_url": str(server.make_url("/cla")), "sign_url": world.forge.cla.sign_url}
        repos.append({"forge": "gitcode", "name": world.unsigned.name, "cla": cla})
        world.settings["server"]["viewer_token"] = "viewer-secret-0123456789"
        await world.start_bot_process()
        cap(world.process.pid, megabytes=250, cpu_seconds=15)
        yield world


async def deliver(world, body, forge="gitcode", **headers):
    if isinstance(body, bytes):
        headers["X-GitCode-Signature-256"] = signature(body, world.forge.webhook_secret)
    async with world.http.post(f"{world.url}/webhook/{forge}", data=body, headers=headers) as response:
        return response.status, await response.text()


def note(number, text):
    attributes = {"noteable_type": "MergeRequest", "noteable_iid": number, "note": text}
    hook = {"object_kind": "note", "project": {"path_with_namespace": REPO}, "object_attributes": attributes}
    return json.dumps(hook).encode()


async def test_webhooks(world):
    async def chunks():
        for _ in range(64):
            yield MEGABYTE

    assert await deliver(world, chunks()) == (413, "too large")
    assert await deliver(world, chunks(), **{"Content-Length": str(2**40)}) == (413, "too large")
    assert await deliver(world, GIGABYTE_PACKED[: 2**20], **{"Content-Encoding": "gzip"}) == (400, "not a JSON object")
    assert await deliver(world, b'{"a":' * 200_000) == (400, "not a JSON object")
    assert await deliver(world, b'{"a":' + b"1" * 1_000_000 + b"}") == (400, "not a JSON object")
    assert (await deliver(world, b"{}", Padding="x" * 100_000))[0] == 400
    assert await deliver(world, b"{}") == (200, "ignored")


async def test_a_webhook_that_never_ends(tmp_path, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Future()

    monkeypatch.setattr(webhooks, "BODY_SECONDS", 0.05)
    async with World(tmp_path, "gitcode") as world:
        world.settings["repos"] = []
        await world.start_bot()
        assert await deliver(world, stalling()) == (408, "too slow")


async def test_markdown_that_is_slow_to_read(world):
    pull = await world.open_pr()
    for markdown in ("[" * 65_000, "> a\n" * 16_000, "a <!--" * 10_000):
        pull.raw.add_comment("lin", f"/lgtm\n\n{markdown}", world.forge.now())
    table = "|a" * 256 + "\n" + "|-" * 256 + "\n" + "a\n" * 256 + "\n"
    await pull.comment("/approve\n/hold\n\n" + table * 40, by="wei")
    assert list(pull.table.values()) == [("1/2", "0/1")]
    assert "`/approve` was not counted, because its comment has over 65,536 characters, huge tables" in pull.status
    assert "do-not-merge/hold" in pull.labels


async def test_a_comment_past_the_limit_only_restricts(world):
    pull = await world.open_pr()
    await pull.comment("/lgtm\n/hold\n" + "a line of a log\n" * 20_000, by="lin")
    assert list(pull.table.values()) == [("0/2", "0/1")]
    assert "do-not-merge/hold" in pull.labels


async def test_thousands_of_commands_by_one_person(world):
    pull = await world.open_pr()
    await pull.comment("/lgtm", by="lin")
    for _ in range(100):
        pull.raw.add_comment("lin", "".join(f"/approve cancel {n}\n" for n in range(50)), world.forge.now())
    await pull.comment("/lgtm cancel\n/approve", by="lin")
    assert "lin: one person may give 500 commands" in pull.status
    await pull.comment("/lgtm", by="zhao")
    assert list(pull.table.values()) == [("1/2", "0/1")]


async def test_a_comment_cannot_spend_the_budget_on_labels(world):
    pull, names = await world.open_pr(), (f"label{n}" for n in itertools.count())
    calls = len(world.forge.calls)
    await pull.comment("".join(f"/label add {' '.join(itertools.islice(names, 10))}\n" for _ in range(50)), by="kai")
    assert "only the first 20 labels" in pull.status
    assert len(world.forge.calls) - calls < 30


def listed(prefix, count):
    return f"[{','.join(f'{prefix}{n}' for n in range(count))}]"


async def test_rules_and_ownership_files(world):
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    files = {
        DUKOU: f"modules: [{{paths: {listed('p', 4000)}, committers: {listed('u', 3000)}}}]",
        "a/OWNERS": bomb,
        "b/OWNERS": "a: " + "[" * 500_000,
        "c/OWNERS": "#" * (2**20 + 1),
        "d/OWNERS": r"filters: {'\pL{1000}': {}}",
        "CODEOWNERS": "".join(f"{'a*' * 300}{n} @a\n" for n in range(2)),
    }
    pull = await world.open_pr(files)
    for words in ("1,000 people", "100,000 values", "32 levels", "1 MiB", "too large", "500 characters"):
        assert words in pull.status
    await pull.push({DUKOU: "#" * (5 << 20)})
    assert "is too large" in pull.status


@pytest.mark.parametrize(("limit", "lowered"), [("MOST_MEGABYTES", 64), ("MOST_CPU_SECONDS", 0.01)])
async def test_files_within_their_limits_that_multiply(monkeypatch, limit, lowered):
    monkeypatch.setattr(edit_review, limit, lowered)
    files = {f"d{n}/OWNERS": f"approvers: [a{n}]" for n in range(1000)} | {"OWNERS": f"approvers: {listed('u', 990)}"}
    [finding] = (await edit_review.review_under_cap(sources(), sources(files), files, files)).findings
    assert finding.is_error
    assert "OWNERS: Checking the edited files takes more than" in finding.render()


async def test_a_huge_file_and_odd_names(world):
    names = ("a\nb", "\udcff", "-rf", ":(top)*", "`@all`", "a\\b", "x" * 100_000, "d/" * 1000 + "deep")
    pull = await world.open_pr(dict.fromkeys(names, "1"), title="Odd")
    await pull.comment("/lgtm", by="lin")
    world.later()
    await pull.push(dict.fromkeys(names, "2") | {"huge": b"line\n" * (4 << 20)}, message="Subject " * 100_000)
    assert list(pull.table.values()) == [("0/2", "0/1")]
    assert "@all" not in pull.status


@pytest.mark.parametrize(
    ("number", "path", "answer", "words"),
    [
        (101, "", endless, "the reply is larger than"),
        (102, "", packed, "the reply is larger than"),
        (103, "", nested, "the reply is not JSON"),
        (104, "/comments", heavy_pages, "the list is larger than 32 MiB"),
        (105, "/comments", countless_pages, "the list has more than 10,000 entries"),
    ],
)
async def test_a_forges_replies(world, number, path, answer, words):
    async def the_pull(request):
        return web.json_response(a_pull(number, base={"ref": "master"}))

    async def closed(request):
        return web.json_response(a_pull(number, state="closed"))

    await world.repo.git("update-ref", f"refs/merge-requests/{number}/head", "master")
    world.rogue.answers |= {str(number): the_pull, f"{number}{path}": answer}
    assert await deliver(world, note(number, "hello"), "rogue") == (200, "queued")
    await until(lambda: any(words in line and f"#{number}" in line for line in world.log.splitlines()))
    world.rogue.answers |= {f"{number}{path}": None, str(number): closed}


async def test_the_cla_services_replies(world):
    answers = {f"{answer.__name__}@example.com": answer for answer in (endless, packed, nested)}
    world.rogue.answers |= answers
    pull = Pull(world, await world.unsigned.open_pr("mei", {"a": "1"}, email="endless@example.com"))
    for email in answers:
        await pull.raw.push({"a": email}, email=email)
    await world.settle()
    assert "**CLA**: unknown" in pull.status
    assert "the reply is larger than 65536 bytes" in world.log
    await pull.close()


async def test_query_strings(world):
    async def status(path):
        headers = {"Authorization": "Bearer viewer-secret-0123456789"}
        async with world.http.get(world.url + path, headers=headers) as response:
            return response.status

    pulls = f"/r/gitcode/{REPO}/pulls"
    for query in (f"page={'9' * 5000}", "page=10001", "page=-1", "page=%D9%A1", "number=1e9", f"q={'x' * 100_000}"):
        assert await status(f"{pulls}?{query}") == 400, query[:20]
    assert await status(f"/r/gitcode/{REPO}/merges.jsonl?since={'9' * 19}") == 400
    odd = ("%00", "%FF", "%ED%A0%80", "%0D%0A", "%7B%7D", "..%2F..", "x" * 8000)
    paths = ("/inbox?login=", "/inbox/a", "/inbox/a?duty=", "/pool?span=", "/?lang=", "/sign-in?back=", f"{pulls}?a")
    found = await asyncio.gather(*(status(path + value) for path in paths for value in odd))
    assert set(found) <= {200, 404}
    assert await status(f"{pulls}?page=10000&{'a=1&' * 1900}") == 200
