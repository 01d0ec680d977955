"""Votes. Which modules a vote counts for is decided in `handlers.review.tally`."""

from handlers.commands.declaration import Role, Trait, command
from handlers.commands.orders import Orders, Said

COMMIT = r"([0-9a-f]{7,40})?"
VOTE = Trait.VOTE | Trait.LASTING
CANCEL = Trait.RESTRICTS | Trait.LASTING


@command("merge", who=Role.KEEPER, argument=COMMIT, traits=VOTE)
@command("approve", who=Role.OWNER, argument=COMMIT, traits=VOTE, examples=["/approve", "/approve 4f2a9c1"])
@command("lgtm", who=Role.OWNER, argument=COMMIT, traits=VOTE, examples=["/lgtm", "/lgtm 4f2a9c1"])
def vote(orders: Orders, said: Said) -> None:
    orders.votes.append(said)


@command("lgtm cancel", who=Role.ANYONE, argument=".*", traits=CANCEL)
def cancel_lgtm(orders: Orders, said: Said) -> None:
    orders.withdraw(said, "lgtm", *(["approve"] if orders.approve_implies_lgtm else []))


@command("merge cancel", who=Role.ANYONE, argument=".*", traits=CANCEL)
@command("approve cancel", who=Role.ANYONE, argument=".*", traits=CANCEL)
def cancel(orders: Orders, said: Said) -> None:
    orders.withdraw(said, said.call.name.split()[0])
