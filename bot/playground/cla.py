"""A CLA service that speaks the protocol of the Ascend community's."""

import re

from aiohttp import web

LINK = "0123456789abcdef01234567"
MAX_EMAIL_LENGTH = 100
EMAIL_PATTERN = re.compile(r"[\w+.-]+@(?:[a-z0-9-]+\.)+[a-z]{2,6}", re.ASCII | re.IGNORECASE)


class ClaService:
    def __init__(self) -> None:
        self.url = ""
        self.signed: set[str] = set()
        # These people signed, but an older version of the agreement.
        self.outdated: set[str] = set()
        self.down = False
        self.queries: list[str] = []

    @property
    def check_url(self) -> str:
        return f"{self.url}/api/v1/individual-signing/{LINK}"

    @property
    def sign_url(self) -> str:
        return f"{self.url}/sign-cla/{LINK}/individual"

    def sign(self, *emails: str) -> None:
        self.signed.update(emails)
        self.outdated.difference_update(emails)

    def app(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/api/v1/individual-signing/{link}", self._check)
        app.router.add_get(f"/sign-cla/{LINK}/individual", self._signing_page)
        return app

    async def _check(self, request: web.Request) -> web.Response:
        self.queries.append(email := request.query.get("email", ""))
        if self.down:
            return _error(500, "cla.system_error", "system error")
        if len(email) > MAX_EMAIL_LENGTH or not EMAIL_PATTERN.fullmatch(email):
            return _error(400, "cla.bad_request_parameter", "invalid email address")
        if request.match_info["link"] != LINK:
            return _error(400, "cla.no_link", "no such link")
        signed, current = email in self.signed or email in self.outdated, email not in self.outdated
        return web.json_response({"data": {"signed": signed, "version_matched": signed and current}})

    async def _signing_page(self, request: web.Request) -> web.Response:
        return web.Response(text="On a real CLA service, a contributor signs the agreement on this page.")


def _error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"data": {"error_code": code, "error_message": message}}, status=status)
