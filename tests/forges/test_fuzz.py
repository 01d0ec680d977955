"""Whatever JSON a forge sends, a client gives facts that can be stored, or one of its own errors."""

import asyncio
import copy
import json
import re
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json
from redis.asyncio import Redis

from bot.errors import Later
from bot.forges.base import ForgeError, Malformed, MergeOrder, Topic, open_forge
from bot.forges.budget import Budget
from bot.forges.kinds import KINDS
from bot.forges.settings import ForgeSettings
from bot.playground import Playground
from handlers.facts import PullRequest, State
from tests.forges.standin import REPO, TOKEN, a_comment, a_pull, stamp
from tests.forges.test_webhooks import reader, signed
from tests.rules.test_fuzz import seeded

DEEP = "too deep to print"
SCRAPS = [
    *("", "0", "-1", "9" * 30, "9" * 5000, "٣", "true", "open", "merged", "update", "\ud800", "\0", "../..", "a/b"),
    *("0001-01-01T00:00:00+08:00", "9999-12-31T23:59:59-08:00", "2020-01-01", "added ٣ commits", "[]", TOKEN),
    *(None, True, False, -1, 0, 429, 1.5, 2**70, float("nan"), DEEP),
]
keys = st.sampled_from(["id", "name", "login", "message", "error_code", "errors"])
values = st.recursive(
    st.sampled_from(SCRAPS) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=3,
)
damage = st.lists(st.tuples(st.integers(0, 999), values), min_size=1, max_size=8)


def places(holder):
    for key in range(len(holder)) if isinstance(holder, list) else holder if isinstance(holder, dict) else ():
        yield holder, key
        yield from places(holder[key])


def damaged(whole, edits):
    root = [copy.deepcopy(whole)]
    for index, value in edits:
        every = list(places(root))
        holder, key = every[-1 - index % len(every)]
        holder[key] = copy.deepcopy(value)
    return json.dumps(root[0]).replace(json.dumps(DEEP), "[" * 300 + "]" * 300).encode()


@pytest.fixture(scope="module")
def loop():
    with asyncio.Runner() as runner:
        yield runner


async def webhooks_of(kind, folder):
    async with Playground(folder, kind=kind) as forge:
        forge.quirks.hooks = "hold"
        forge.send_hooks_to(forge.web_url)
        repo = await forge.create_repo(REPO, {"a": "1"})
        await repo.create_branch("v2")
        pull = await repo.open_pr(by="lin", files={"a": "2"})
        for event in (pull.review("/lgtm", "wei"), pull.add_label("bug"), pull.push({"a": "3"}), pull.retarget("v2")):
            await event
        await pull.comment("/approve")
        return [(held.event, held.payload) for held in forge.hooks.held]


@pytest.fixture(scope="module")
def webhooks(loop, tmp_path_factory):
    hooks = {
        kind: loop.run(webhooks_of(kind, tmp_path_factory.mktemp(kind))) for kind in ("gitcode", "gitee", "github")
    }
    hooks["gitea"] = json.loads(json.dumps(hooks["github"]).replace('"synchronize"', '"synchronized"'))
    return [(reader(kind), event, hook) for kind in KINDS for event, hook in hooks[kind]]


@settings(seeded, max_examples=150)
@given(st.integers(0, 999), damage)
def test_webhooks(webhooks, index, edits):
    forge, event, hook = webhooks[index % len(webhooks)]
    body = damaged(hook, edits)
    with suppress(Malformed):
        if delivery := forge.delivery(signed(body, event), body):
            assert re.fullmatch(r"[\w./-]+", delivery.repo)
            assert delivery.topic is Topic.BRANCH or 0 < delivery.number < 2**63
            assert to_json(delivery)


NAMED = {"id": 1, "name": "bug"}
PULL = a_pull(labels=[NAMED], body="Fixes #1", draft=False, merged_at=None, mergeable=True, can_merge_check=False)
PULL |= {"mergeable_state": {"ci_state_passed": False}, "testers_number": 1, "testers": [{"accept": True}]}
ENTRY = {"id": 1, "created_at": stamp(1), "user": {"login": "wei"}}
PUSHED = json.dumps({"is_force_push": True, "commit_ids": ["a" * 40]})
REPLIES = {
    r"/settings/api$": {"max_response_items": 50},
    r"/graphql$": {"data": {"nodes": [{"id": "R1", "lastEditedAt": None}]}},
    r"/user$": {"login": "bot"},
    r"/repos$": [NAMED | {"path": "ops", "full_name": REPO, "archived": False, "namespace": {"path": "acme"}}],
    r"/ops$": {"private": False, "visibility": "public", "owner": {"visibility": "public"}},
    r"/permission$": {"permission": "write", "access_level": 40, "role_name": "write"},
    r"/hooks$": [{"id": 1, "url": "u", "events": ["*"], "active": True, "config": {"url": "u"}, "note_events": True}],
    r"/labels$": [NAMED],
    r"/merge$": {"merged": True, "message": "done"},
    r"POST.*/comments$": {"id": 1, "note_id": 1},
    r"/comments$": [a_comment(1, reply=[a_comment(2)])],
    r"/reviews$": [a_comment(1, node_id="R1", submitted_at=stamp(1), state="APPROVED", comments_count=1)],
    r"/operate_logs$": [
        ENTRY | {"action": "commit", "action_type": "push", "content": "added 1 commit\n\n* abcdef1 - Subject"},
        ENTRY | {"id": 2, "content": "add label bug"},
        ENTRY | {"id": 3, "content": "添加了标签 bug"},
    ],
    r"/events$": [
        ENTRY | {"event": "labeled", "label": NAMED},
        ENTRY | {"id": 2, "event": "head_ref_force_pushed", "commit_id": "a" * 40},
    ],
    r"/timeline$": [
        a_comment(1, type="comment"),
        a_comment(2, PUSHED, type="pull_push"),
        a_comment(3, "1", type="label", label=NAMED),
    ],
    r"GET.*/(pulls|issues)$": [PULL | {"pull_request": {"merged_at": stamp(1)}}],
    r"": PULL,
}
FACTS = PullRequest(7, State.OPEN, "", "Fixes #1", "lin", "main", frozenset(), False, 1, 1)


async def polled(forge):
    return [pull async for pull in forge.updated_pulls(REPO, 1000)]


CALLS = [
    polled,
    lambda forge: forge.login(),
    lambda forge: forge.repositories("acme"),
    lambda forge: forge.is_public(REPO),
    lambda forge: forge.pull(REPO, 7),
    lambda forge: forge.comments(REPO, 7),
    lambda forge: forge.history(REPO, 7),
    lambda forge: forge.has_linked_issue(REPO, FACTS),
    lambda forge: forge.has_merged_pull(REPO, "lin"),
    lambda forge: forge.repository_labels(REPO),
    lambda forge: forge.add_comment(REPO, 7, "text"),
    lambda forge: forge.add_labels(REPO, 7, ["bug"]),
    lambda forge: forge.remove_labels(REPO, 7, ["bug"]),
    lambda forge: forge.open_pull(REPO, source="topic", target="main", title="T", body=""),
    lambda forge: forge.merge(REPO, 7, MergeOrder("squash", "a" * 40, "T", "M")),
    lambda forge: forge.rights(REPO, "bot"),
    lambda forge: forge.hooks(REPO),
]


class Garbler:
    """Answers as any of the forges would, but for the reply whose turn it is."""

    def __init__(self, loop, store):
        self.loop, self.store = loop, store
        self.garble(-1, 200, [])

    def garble(self, turn, status, edits):
        self.turn, self.status, self.edits, self.asked = turn, status, edits, []

    async def handle(self, request):
        what = f"{request.method} {request.path}"
        if what.endswith("/timeline") and request.query["page"] != "1":
            return web.json_response(None)
        self.asked += [] if what in self.asked else [what]
        reply = next(reply for pattern, reply in REPLIES.items() if re.search(pattern, what))
        if self.asked.index(what) != self.turn:
            return web.json_response(reply)
        reply = reply if self.status == 200 else {"error_code": self.status, "message": "no", "errors": [NAMED]}
        return web.Response(body=damaged(reply, self.edits), status=self.status, content_type="application/json")

    def ask(self, kind, call):
        self.loop.run(self.store.flushall())
        settings = ForgeSettings(kind=kind, token=TOKEN, web_url=self.url, api_url=self.url)
        return self.loop.run(call(open_forge(settings, self.session, Budget(self.store, "fuzz", 10_000, 10_000))))


@pytest.fixture(scope="module")
def garbler(loop, lasting_store):
    stack = AsyncExitStack()

    async def start():
        garbler = Garbler(loop, await stack.enter_async_context(Redis.from_url(lasting_store)))
        garbler.url = str((await stack.enter_async_context(RawTestServer(garbler.handle))).make_url("/api"))
        garbler.session = await stack.enter_async_context(aiohttp.ClientSession())
        return garbler

    yield loop.run(start())
    loop.run(stack.aclose())


def test_the_replies_are_readable_before_they_are_damaged(garbler):
    garbler.garble(-1, 200, [])
    for kind in KINDS:
        found = [garbler.ask(kind, call) for call in CALLS]
        assert all(found[:7]), kind


@settings(seeded, max_examples=150)
@given(
    st.sampled_from(sorted(KINDS)),
    st.sampled_from(CALLS),
    st.sampled_from([0, 0, 0, 1, 1, 2, 3]),
    st.sampled_from([200] * 8 + [401, 403, 404, 409, 422]),
    damage.map(lambda edits: edits[:3]),
)
def test_replies(garbler, kind, call, turn, status, edits):
    garbler.garble(turn, status, edits)
    try:
        assert to_json(garbler.ask(kind, call))
    except (ForgeError, Later) as error:
        assert TOKEN.encode() not in str(error).encode()
