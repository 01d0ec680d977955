"""Asking for labels. Who may touch a label that gates a merge is decided in `handlers.labels`."""

from handlers.commands.declaration import Role, command
from handlers.commands.orders import Errand, Orders, Said
from handlers.texts import say
from handlers.texts.markup import plain

MOST_LABELS = 10
# Each can cost an API call, and anyone may ask.
MOST_LABELS_IN_COMMENT = 20
# No comma, which forges read as a separator, and no leading dot, which a URL would read as a folder.
NAMES = rf"\w[\w./+-]*( \w[\w./+-]*){{0,{MOST_LABELS - 1}}}"
FAMILIES = {"kind": "bug", "priority": "high", "sig": "pytorch", "good": "first-issue"}


@command("label remove", who=Role.ANYONE, argument=NAMES, examples=["/label remove bug"])
@command("label add", who=Role.ANYONE, argument=NAMES, examples=["/label add bug docs"])
def label(orders: Orders, said: Said) -> None:
    errand = Errand.REMOVE_LABEL if "remove" in said.call.name else Errand.ADD_LABEL
    family = said.call.name.removeprefix("remove-")
    for name in said.call.argument.split():
        orders.labels_asked[said.order] += 1
        if orders.labels_asked[said.order] > MOST_LABELS_IN_COMMENT:
            orders.notes[said.login] = say(
                "notes.too_many_labels", login=plain(said.login), limit=MOST_LABELS_IN_COMMENT
            )
            return
        orders.ask(errand, said, f"{family}/{name}" if family in FAMILIES else name)


for _family, _example in FAMILIES.items():
    for _name in (_family, f"remove-{_family}"):
        command(_name, who=Role.ANYONE, argument=r"[\w-]+", examples=[f"/{_name} {_example}"])(label)
