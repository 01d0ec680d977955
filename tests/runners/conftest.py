import pytest

from tests.support.lab import Lab


@pytest.fixture
async def lab(tmp_path, redis):
    async with Lab(tmp_path, redis) as running:
        yield running


@pytest.fixture
def without_discovery(lab):
    lab.default_settings["files"] = ["**/test_*.py"]
