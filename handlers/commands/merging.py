"""Whether and how a PR merges."""

from handlers.commands.declaration import Role, Trait, command
from handlers.commands.orders import Errand, Orders, Said
from handlers.texts import say
from handlers.texts.markup import plain


@command(
    "hold",
    who=Role.AUTHOR | Role.OWNER,
    argument=".*",
    traits=Trait.RESTRICTS | Trait.LASTING,
    examples=["/hold", "/hold wait for the driver release"],
)
def hold(orders: Orders, said: Said) -> None:
    orders.holds[said.login] = said


@command("hold cancel", who=Role.AUTHOR | Role.OWNER, traits=Trait.LASTING, also=["unhold"])
def lift_hold(orders: Orders, said: Said) -> None:
    # Someone who has a hold of their own means that one, and not a colleague's.
    own_blocks = [orders.holds.pop(said.login, None), orders.objections.pop(said.login, None)]
    if any(own_blocks) or not (orders.holds or orders.objections):
        return
    if Role.COMMITTER in said.roles and Role.AUTHOR not in said.roles:
        orders.holds.clear()
        orders.objections.clear()
    else:
        orders.notes[said.login] = say("notes.not_your_hold", login=plain(said.login))


@command("squash", who=Role.COMMITTER, traits=Trait.LASTING)
def squash(orders: Orders, said: Said) -> None:
    orders.method = "squash"


@command("rebase", who=Role.COMMITTER, traits=Trait.LASTING)
def rebase(orders: Orders, said: Said) -> None:
    orders.method = "rebase"


@command("rebase cancel", who=Role.COMMITTER, traits=Trait.LASTING)
@command("squash cancel", who=Role.COMMITTER, traits=Trait.LASTING)
def cancel_method(orders: Orders, said: Said) -> None:
    if said.call.name == f"{orders.method} cancel":
        orders.method = None


@command("front", who=Role.OWNER)
def front(orders: Orders, said: Said) -> None:
    orders.ask(Errand.FRONT, said)


@command("close", who=Role.AUTHOR | Role.COMMITTER)
def close(orders: Orders, said: Said) -> None:
    orders.ask(Errand.CLOSE, said)
