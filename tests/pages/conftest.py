import pytest

from tests.support.pages import with_tokens
from tests.support.world import World


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path, "gitcode") as world:
        with_tokens(world)
        yield world
