"""Looking again, the CLA, linked issues and help."""

from handlers.commands.declaration import Role, Trait, command
from handlers.commands.orders import Errand, Orders, Said


@command("check-issue", who=Role.ANYONE)
@command("check-pr", who=Role.ANYONE)
def check_pr(orders: Orders, said: Said) -> None:
    orders.ask(Errand.CHECK_PR, said)


@command("remove-needs-issue", who=Role.COMMITTER, traits=Trait.LASTING)
def waive_issue(orders: Orders, said: Said) -> None:
    orders.issue_waived = True


@command("check-cla", who=Role.ANYONE, traits=Trait.LASTING)
def check_cla(orders: Orders, said: Said) -> None:
    if Role.COMMITTER in said.roles:
        orders.cla_cancelled_by = ""
    orders.ask(Errand.CHECK_CLA, said)


@command("cla cancel", who=Role.COMMITTER, traits=Trait.RESTRICTS | Trait.LASTING)
def cancel_cla(orders: Orders, said: Said) -> None:
    orders.cla_cancelled_by = said.login


@command("help", who=Role.ANYONE)
def show_help(orders: Orders, said: Said) -> None:
    orders.ask(Errand.HELP, said)
