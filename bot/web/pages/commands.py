"""The manual, from the commands' declarations."""

from bot.store.dossier import words
from bot.web.access import Ask
from bot.web.site import Data
from handlers.commands import COMMANDS

FIRST = ("review", "testing", "merging")


async def commands(ask: Ask) -> Data:
    families: dict[str, list[Data]] = {name: [] for name in FIRST}
    for command in COMMANDS.values():
        entry = {
            "name": command.name,
            "spellings": command.spellings,
            "examples": command.examples,
            "who": words(command.who.describe()),
            "summary": words(command.summary),
        }
        families.setdefault(command.effect.__module__.rpartition(".")[2], []).append(entry)
    return {"families": families}
