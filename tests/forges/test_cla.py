import asyncio

import pytest
from aiohttp.test_utils import TestServer

from bot import cla
from bot.cla import ClaService, ClaStatus
from bot.playground.cla import ClaService as FakeClaService
from tests.forges.standin import Answer, hang_up

YES, NO = {"data": {"signed": True}}, {"data": {"signed": False}}
LIN = "lin+npu@example.com"


@pytest.fixture
def ask(redis, session, server):
    service = ClaService(redis, session)

    async def ask(*emails, refresh=False, path="/link"):
        return await service.signed(server.url + path, emails, refresh=refresh)

    return ask


@pytest.mark.parametrize(
    ("answer", "signed"),
    [
        (YES, True),
        (NO, False),
        ({"data": {"signed": True, "version_matched": True}}, True),
        ({"data": {"signed": True, "version_matched": False}}, False),
        (Answer({"data": {"error_code": "cla.no_link", "error_message": "no link"}}, 400), None),
        (Answer(b"<html>", 400), None),
        (Answer({"data": {"error_code": "cla.bad_request_parameter"}}, 500), None),
        ({"data": {"error_code": "cla.system_error", "signed": False}}, None),
        (Answer(YES, 500), None),
        (Answer(YES, 302, {"Location": "/link"}), None),
        ({"data": {"signed": "false"}}, None),
        ({"data": []}, None),
        (b"<html>", None),
        (YES | {"padding": "x" * 100_000}, None),
        (hang_up, None),
    ],
)
async def test_case_21_only_a_clear_answer_counts_or_is_kept(ask, server, redis, answer, signed):
    server.on("GET", "/link", answer)
    assert await ask(LIN) == {LIN: signed}
    assert await redis.dbsize() == (signed is not None)


async def test_case_20_an_address_arrives_as_written_and_without_credentials(ask, server):
    server.on("GET", "/link", YES)
    odd = "李 &email=wei@example.com#%41"
    assert await ask(LIN, LIN, "") == {LIN: True, "": None}
    await ask(odd, path="/link?org=acme")
    assert [asked.query for asked in server.asked] == [{"email": LIN}, {"org": "acme", "email": odd}]
    assert not any("Authorization" in asked.headers for asked in server.asked)


async def test_a_yes_is_kept_for_a_day_until_a_fresh_no_replaces_it(ask, server, redis):
    server.on("GET", "/link", YES, NO, YES)
    server.on("GET", "/other", NO)
    assert [await ask(LIN), await ask(LIN), len(server.asked)] == [{LIN: True}, {LIN: True}, 1]
    [name] = await redis.keys()
    assert await redis.ttl(name) > 80_000
    assert [await ask(LIN, refresh=True), await ask(LIN), len(server.asked)] == [{LIN: False}, {LIN: False}, 2]
    assert 0 < await redis.ttl(name) <= 10
    assert await ask(LIN, refresh=True) == {LIN: True}
    assert await ask(LIN, path="/other") == {LIN: False}


@pytest.mark.parametrize(
    "email",
    ["root@localhost", "root@localhost.localdomain", "ci[bot]@example.com", "o'neil@example.com", "a" * 99 + "@b.cn"],
)
async def test_an_invalid_address_is_distinguished_from_a_wrong_link_id(redis, session, email):
    fake, service = FakeClaService(), ClaService(redis, session)
    async with TestServer(fake.app()) as server:
        fake.url = str(server.make_url("")).rstrip("/")
        statuses = await service.get_statuses(fake.check_url, [email, LIN], refresh=False)
        assert statuses == {email: ClaStatus.INVALID_EMAIL, LIN: ClaStatus.UNSIGNED}
        assert await service.get_statuses(f"{fake.check_url}0", [LIN], refresh=False) == {LIN: ClaStatus.UNKNOWN}


async def test_an_outage_erases_no_signature(ask, server):
    server.on("GET", "/link", YES, Answer(status=503))
    assert [await ask(LIN), await ask(LIN, refresh=True), await ask(LIN)] == [{LIN: True}, {LIN: None}, {LIN: True}]


async def test_a_stuck_service_gets_few_requests_and_holds_up_no_other(ask, server, monkeypatch):
    released, crowded = asyncio.Event(), asyncio.Event()

    async def stuck(_):
        if len(server.asked) == cla.REQUESTS_AT_ONCE:
            crowded.set()
        await released.wait()
        return YES

    server.on("GET", "/link", stuck)
    server.on("GET", "/other", YES)
    waiting = asyncio.create_task(ask(*(f"{number}@example.com" for number in range(30))))
    await crowded.wait()
    assert await ask(LIN, path="/other") == {LIN: True}
    monkeypatch.setattr(cla, "ALL_REQUESTS_SECONDS", 0.05)
    assert await ask(LIN) == {LIN: None}
    assert server.calls.count(("GET", "/link")) == cla.REQUESTS_AT_ONCE
    released.set()
    assert list((await waiting).values()) == [True] * 30
