from tests.scenarios.conftest import gitcode, world

__all__ = ["gitcode", "world"]
