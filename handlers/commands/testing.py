"""Asking for tests. Whether they may start is decided in `handlers.gates.tests`."""

from handlers.commands.declaration import Role, Trait, command
from handlers.commands.orders import Errand, Orders, Said

WHO = Role.AUTHOR | Role.OWNER
BARE = Trait.TESTING | Trait.BARE
# Such as UT or build_arm, which the CI before us took. An ordinary word would make prose a go-ahead.
JOB_NAME = r"(?a-i:[A-Z0-9]*|[A-Za-z0-9]+_\w+)"
ERRANDS = {"compile": Errand.RUN, "retry": Errand.RETRY, "rebuild": Errand.REBUILD, "test": Errand.RUN_MORE}


@command("rebuild", who=WHO, traits=BARE)
@command("retry", who=WHO, argument=JOB_NAME, traits=BARE, also=["retest"], examples=["retry", "/retest"])
@command("compile", who=WHO, traits=BARE)
def run(orders: Orders, said: Said) -> None:
    orders.go_aheads.append(said)
    orders.stop = None
    orders.ask(ERRANDS[said.call.name], said)


@command(
    "test",
    who=WHO,
    argument=r"\S+( \w+)?",
    traits=Trait.TESTING,
    examples=["/test tests/test_add.py", "/test tests/test_add.py A5"],
)
def run_more(orders: Orders, said: Said) -> None:
    orders.extra_tests.append(said)
    run(orders, said)


@command("stop", who=WHO, traits=BARE | Trait.RESTRICTS)
def stop(orders: Orders, said: Said) -> None:
    orders.go_aheads, orders.extra_tests, orders.stop = [], [], said


@command("get-log", who=WHO, traits=BARE)
def get_log(orders: Orders, said: Said) -> None:
    orders.ask(Errand.LOG_LINKS, said)
