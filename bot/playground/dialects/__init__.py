"""Each forge's way of showing the model: its routes, reply shapes, errors and webhooks."""

from bot.playground.dialects.base import Dialect
from bot.playground.dialects.gitcode.api import GitCode
from bot.playground.dialects.gitee.api import Gitee
from bot.playground.dialects.github.api import GitHub

DIALECTS: dict[str, type[Dialect]] = {"gitcode": GitCode, "gitee": Gitee, "github": GitHub}
