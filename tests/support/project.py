"""A small project whose test files each note when they run."""

RUNS = (
    "import os\nwith open(os.environ['RUNS'], 'a') as runs:\n    runs.write(os.path.basename(__file__)[5:-3] + ' ')\n"
)


def library(add="a + b", mul="a * b"):
    return {"src/ops/add.py": f"def add(a, b):\n    return {add}\n\n\ndef mul(a, b):\n    return {mul}\n"}


def checking(name, check, imports="from src.ops.add import add, mul"):
    return {f"tests/test_{name}.py": f"{RUNS}{imports}\n\n\ndef test_{name}():\n    assert {check}\n"}


def waiting_for(path):
    """A file that uses `add`, and ends once the path exists."""
    helper = "import os, time\ndef wait(path):\n    while not os.path.exists(path):\n        time.sleep(0.02)\n"
    imports = "from src.ops.add import add\nfrom src.waiting import wait"
    return checking("slow", f"add(1, 1) and not wait({str(path)!r})", imports) | {"src/waiting.py": helper}


PROJECT = library() | checking("add", "add(1, 2) == 3") | checking("mul", "mul(2, 3) == 6")
PROJECT |= {
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = -p no:hypothesispytest -p no:asyncio -p no:anyio -p no:timeout\n"
}


class Runs:
    def __init__(self, folder):
        self._log, self._taken = folder / "runs", 0
        self._log.touch()
        self.env = {"RUNS": str(self._log)}

    @property
    def waiting(self):
        return sorted(self._log.read_text().split()[self._taken :])

    def take(self):
        """The files that have run since the last call."""
        news = self.waiting
        self._taken += len(news)
        return news
