"""A server that answers from a script, and remembers what it was asked."""

import hashlib
import hmac
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

TOKEN = "t0ken/of+the-bot"
SECRET = "sample-secret"
REPO = "acme/ops"
R = f"/repos/{REPO}"
P = f"{R}/pulls/7"
ISSUE = f"{R}/issues/7"


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def stamp(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


def signature(body, secret=SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def a_pull(number=7, updated_at=2000, **fields):
    return {
        "id": 9000 + number,
        "number": number,
        "state": "open",
        "title": "A change",
        "user": {"login": "lin"},
        "head": {"ref": "topic", "sha": "a" * 40, "repo": {"full_name": REPO}},
        "base": {"ref": "main"},
        "created_at": stamp(1000),
        "updated_at": stamp(updated_at),
    } | fields


def a_comment(number, body="hello", **fields):
    times = {"created_at": stamp(number), "updated_at": stamp(number)}
    return {"id": number, "body": body, "user": {"login": "wei"}} | times | fields


@dataclass
class Answer:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    method: str
    path: str
    query: dict
    headers: object
    json: object


async def hang_up(request):
    request.transport.close()
    return Answer()


def in_pages(items, *, totals=True, honours_direction=True):
    """Pages as GitCode and Gitee cut them. `items` may change between requests."""

    async def answer(request):
        page, size = int(request.query["page"]), int(request.query["per_page"])
        ordered = items[::-1] if honours_direction and request.query.get("direction") == "desc" else items
        headers = {"total_count": str(len(items)), "total_page": str(-(-len(items) // size))}
        return Answer(ordered[(page - 1) * size : page * size], headers=headers if totals else {})

    return answer


class StandIn:
    url = ""

    def __init__(self):
        self.asked, self._script = [], {}

    def on(self, method, path, *answers):
        """Each answer is JSON, bytes, an Answer or an async function. The last one repeats."""
        self._script[method, path] = list(answers)

    @property
    def calls(self):
        return [(asked.method, asked.path) for asked in self.asked]

    async def handle(self, request):
        path, body = request.rel_url.raw_path.removeprefix("/api"), await request.read()
        self.asked.append(Asked(request.method, path, dict(request.query), request.headers, json.loads(body or "null")))
        answers = self._script.get((request.method, path), [Answer({"message": "not in the script"}, 501)])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        answer = await answer(request) if callable(answer) else answer
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body, ensure_ascii=False).encode()
        return web.Response(
            body=body, status=answer.status, headers={"Content-Type": "application/json"} | answer.headers
        )
