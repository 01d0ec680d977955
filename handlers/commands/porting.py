"""Taking a merged change to other branches, or back out."""

from handlers.commands.declaration import Role, Trait, command
from handlers.commands.orders import Errand, Orders, Said

MOST_BRANCHES = 20
# Any word: the parser folds full-width characters, some of them into characters that git forbids.
BRANCHES = rf",*+[^\s,]++([ ,]++[^\s,]++){{0,{MOST_BRANCHES - 1}}},*+"


@command("sync cancel", who=Role.AUTHOR | Role.OWNER, traits=Trait.LASTING)
@command(
    "sync",
    who=Role.AUTHOR | Role.OWNER,
    argument=BRANCHES,
    traits=Trait.LASTING | Trait.AFTER_MERGE,
    examples=["/sync v2.9.0 v2.10.0"],
)
def sync(orders: Orders, said: Said) -> None:
    orders.syncs.append(said)


@command("sync-check", who=Role.AUTHOR | Role.OWNER, traits=Trait.AFTER_MERGE)
def list_branches(orders: Orders, said: Said) -> None:
    orders.ask(Errand.LIST_BRANCHES, said)


@command("revert", who=Role.OWNER, traits=Trait.AFTER_MERGE)
def revert(orders: Orders, said: Said) -> None:
    orders.ask(Errand.REVERT, said)
