"""A runner without a host."""

from runners.protocol import VERSION
from tests.support.lab import TOKEN


class FakeRunner:
    """Speaks the protocol by hand."""

    def __init__(self, lab, number, slots=1):
        self.lab, self.session, self.serial = lab, f"{number:032x}", 0
        platform = {"fingerprint": "f" * 32, "abi": "a" * 32, "versions": {}}
        self.offer = {
            "id": f"{number:016x}",
            "session": self.session,
            "name": f"fake-{number}",
            "slots": [{"id": n, "soc": "cpu"} for n in range(slots)],
            "environments": {"default": platform},
        }

    async def call(self, method, path, version=f"v{VERSION}", token=TOKEN, headers=(), **body):
        headers = {"Authorization": f"Bearer {token}", "Dukou-Session": self.session, **dict(headers)}
        url = f"{self.lab.url}/runner/{version}{path}"
        async with self.lab.http.request(method, url, headers=headers, **body) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.read())

    async def jobs(self):
        self.serial += 1
        poll = {"offer": self.offer, "serial": self.serial, "running": [], "hold": False}
        return (await self.call("POST", "/poll", json=poll))[1]["jobs"]

    async def finish(self, job, index=0, **result):
        result = result or {"cases": [{"name": "test_ok", "status": "passed"}], "seconds": 1}
        return (await self.call("PUT", f"/attempts/{job['attempt']}/tasks/{index}/result", json=result))[0]
