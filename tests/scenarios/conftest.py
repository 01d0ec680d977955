import pytest

from tests.support.world import World


@pytest.fixture(params=["gitcode", "gitee"])
async def world(request, tmp_path):
    async with World(tmp_path, request.param) as world:
        yield world


@pytest.fixture
async def gitcode(tmp_path):
    """For what does not depend on the forge, or exists on GitCode alone."""
    async with World(tmp_path, "gitcode") as world:
        yield world
