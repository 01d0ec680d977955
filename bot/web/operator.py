"""The one route that changes anything for a person. It takes the operator's token, and never a cookie."""

import structlog
from aiohttp import web
from pydantic import ValidationError

from bot.context import Bot
from bot.errors import Later, UserError
from bot.forges.base import ForgeError
from bot.git.process import GitError
from bot.operations import orders
from bot.web.access import bearer, is_token

log = structlog.get_logger()


def operator_routes(bot: Bot) -> list[web.RouteDef]:
    async def obey(request: web.Request) -> web.Response:
        if not is_token(bearer(request), bot.config.server.operator_token):
            raise web.HTTPUnauthorized(text="Set DUKOU_OPERATOR_TOKEN to the bot's `server.operator_token`.")
        try:
            order = orders.validate_json(await request.read())
            outcome = await order.carry_out(bot)
        except ValidationError:
            raise web.HTTPBadRequest(text="The bot does not know this order. Use the same dukou as the bot.") from None
        except UserError as error:
            raise web.HTTPUnprocessableEntity(text=str(error)) from None
        except (ForgeError, GitError, Later) as error:
            raise web.HTTPBadGateway(text=f"The forge did not answer the bot: {error}") from None
        log.info("an operator's order", **order.model_dump())
        return web.Response(text=outcome)

    return [web.post("/operator", obey)]
