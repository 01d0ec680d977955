"""Choosing the command to suggest for a line that starts like one."""

import difflib
import re

from handlers.commands import COMMANDS
from handlers.commands.declaration import Call, Trait
from handlers.commands.lexer import is_typo
from handlers.commands.objections import is_negated

# The names that other bots use for our commands.
ALIASES = {
    "backport": "sync",
    "cherry-pick": "sync",
    "cherrypick": "sync",
    "ok-to-test": "compile",
    "recheck": "retry",
    "rerun": "retry",
    "label": "label add",
}
_NEGATING_PREFIX = re.compile(r"(?:un|dis|de|no|remove|cancel)-?")
# Each is a near miss even without a slash, if it is the first clause of its line.
_BARE_VOTE = re.compile(r"(lgtm|approve)d?\s*(?:[^\w\s?/-].*)?", re.IGNORECASE)


def _find_nearest_name(word: str) -> str | None:
    names = {spelling: command.name for command in COMMANDS.values() for spelling in command.spellings} | ALIASES
    if word in names:
        return names[word]
    words = {spelling: name for spelling, name in names.items() if " " not in spelling} | {"cla": "cla cancel"}
    anagrams = [known for known in words if sorted(known) == sorted(word)]
    nearest = anagrams or difflib.get_close_matches(word, words, n=1, cutoff=0.8)
    return words[nearest[0]] if nearest else None


def _find_inverse_name(name: str) -> str | None:
    if name.endswith(" cancel") or "remove" in name:
        return name
    if Trait.TESTING in COMMANDS[name].traits:
        return None if name == "stop" else "stop"
    candidates = (f"{name} cancel", f"remove-{name}", name.replace(" add", " remove"))
    return next((each for each in candidates if each != name and each in COMMANDS), None)


def suggest_command(word: str, argument: str) -> Call | None:
    """Return the command that `/word argument` may stand for. It keeps `argument` if that is valid for the command."""
    line, name = f"/{word} {argument}", _find_nearest_name(word)
    prefix = _NEGATING_PREFIX.match(word)
    if prefix and (base_name := _find_nearest_name(word[prefix.end() :] or argument.partition(" ")[0].lower())):
        name = _find_inverse_name(base_name)
    elif name and is_negated(line):
        name, argument = _find_inverse_name(name), argument.partition(" ")[2]
    elif word == "label" and is_typo(argument.partition(" ")[0].lower(), "add"):
        argument = argument.partition(" ")[2]
    if not name:
        return None
    command = COMMANDS[name]
    keeps_argument = not command.argument.fullmatch("") or Trait.VOTE in command.traits
    return Call(name, argument if keeps_argument and command.argument.fullmatch(argument) else "")


def suggest_bare_command(line: str) -> Call | None:
    """Return the command that a line without a slash may stand for: a vote, or a misspelt `compile`."""
    if vote := _BARE_VOTE.fullmatch(line):
        return Call(vote[1].lower())
    word = line.lower()
    for command in COMMANDS.values() if word.isalpha() else ():
        # Shorter names, and inflections such as "compiled", are one letter away from ordinary words.
        is_distinctive = len(command.name) > 4 and word[:2] == command.name[:2] and not word.startswith(command.name)
        if Trait.BARE in command.traits and is_distinctive and is_typo(word, command.name):
            return Call(command.name)
    return None
