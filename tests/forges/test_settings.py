import pytest
from pydantic import ValidationError

from bot.forges.settings import ForgeSettings


@pytest.mark.parametrize(
    ("given", "web", "api"),
    [
        ({"kind": "gitcode"}, "https://gitcode.com", "https://api.gitcode.com/api/v5"),
        ({"kind": "github", "web_url": "https://github.com/"}, "https://github.com", "https://api.github.com"),
        ({"kind": "github", "web_url": "https://git.example"}, "https://git.example", "https://git.example/api/v3"),
        (
            {"kind": "gitee", "api_url": "https://git.example/api/v5/"},
            "https://git.example",
            "https://git.example/api/v5",
        ),
        ({"kind": "gitea", "web_url": "http://a.example/git"}, "http://a.example/git", "http://a.example/git/api/v1"),
    ],
)
def test_an_address_that_is_left_out_follows_the_other(given, web, api):
    settings = ForgeSettings(token="t", **given)
    assert (settings.web_url, settings.api_url) == (web, api)


def test_limits_default_by_kind_and_can_be_set():
    assert ForgeSettings(kind="github", token="t").calls_per_hour == 5000
    settings = ForgeSettings(kind="gitcode", token="t\r\n", calls_per_minute=400)
    assert (settings.calls_per_minute, settings.calls_per_hour, settings.token.get_secret_value()) == (400, 4000, "t")


@pytest.mark.parametrize(
    ("given", "cure"),
    [
        ({"kind": "gitea"}, "set web_url"),
        ({"api_url": "https://proxy.example/forge"}, "set web_url too"),
        ({"api_url": "https://api.other.example/api/v5"}, "set web_url too"),
        ({"web_url": "https://bot:hunter2@git.example"}, "user name or password"),
        ({"web_url": "git.example"}, "an address like"),
        ({"web_url": "https://git.example?access_token=hunter2"}, "no query"),
        ({"token": "Bearer hunter2"}, "token alone"),
        ({"token": ""}, "not empty"),
        ({"webhook_secret": ""}, "remove the key"),
        ({"kind": "github", "webhook_mode": "password"}, "remove webhook_mode"),
        ({"clear_native_gates": True}, "is for Gitee"),
        ({"poll_seconds": 0}, "greater than 0"),
        ({"kind": "gitlab"}, "'gitcode'"),
        ({"tokn": "hunter2"}, "Extra inputs"),
    ],
)
def test_a_mistake_names_its_cure_and_no_secret(given, cure):
    with pytest.raises(ValidationError, match=cure) as raised:
        ForgeSettings(**{"kind": "gitcode", "token": "hunter2"} | given)
    assert "hunter2" not in str(raised.value)
