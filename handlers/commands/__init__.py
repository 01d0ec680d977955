"""The commands, a file per family. Importing a family declares its commands."""

from handlers.commands import general, labels, merging, porting, review, testing
from handlers.commands.declaration import COMMANDS

__all__ = ["COMMANDS", "general", "labels", "merging", "porting", "review", "testing"]
