"""`CODEOWNERS`, as GitHub reads it: the last line that matches wins."""

import re
from dataclasses import dataclass
from functools import lru_cache

from handlers.files.document import decode
from handlers.files.lenient import Reading
from handlers.files.strict import Invalid
from handlers.ownership.model import Claim, Ownership, PatternOwnership, Team, root_name
from handlers.ownership.patterns import EVERYTHING, Pattern, normalise
from handlers.ownership.people import PeopleReader, Person
from handlers.rules import Rules

_SECTION = re.compile(r"\^?\[[^\[\]]+\](?:\[\d+\])?(?=\s|$)")
_CHARACTER_RANGE = re.compile(r"(?<!\\)\[[!^]?(?:\w-\w)+\]")


@dataclass(frozen=True, slots=True)
class CodeOwners:
    root: Team
    teams: dict[str, Team]
    """By pattern, spelt from the repository's root; the last line first."""
    people: tuple[Person, ...]


@lru_cache(maxsize=256)
def read_codeowners(path: str, content: bytes) -> Reading[CodeOwners]:
    reader = PeopleReader(path)

    def interpret() -> CodeOwners:
        teams = {EVERYTHING: Team(path)}
        section_owners, ignored_owners = frozenset[str](), set[str]()
        # A comment in another encoding is harmless.
        for line, text in enumerate(decode(path, content, errors="replace").split("\n"), 1):
            text = re.sub(r"(?:^|\s)#.*", "", text).strip()
            if section := _SECTION.match(text):
                reader.warn(line, "codeowners_section", section=section[0])
                section_owners = _owners(reader, _split_words(text[section.end() :]), line, ignored_owners)
                continue
            if not (words := _split_words(text)) or not (pattern := _read_pattern(reader, words[0], line)):
                continue
            if pattern == EVERYTHING:
                teams.clear()
            teams.pop(pattern, None)
            teams[pattern] = Team(
                path, line, _owners(reader, words[1:], line, ignored_owners) if words[1:] else section_owners
            )
        return CodeOwners(teams.pop(EVERYTHING), dict(reversed(teams.items())), reader.people)

    return reader.read(interpret)


def _split_words(text: str) -> list[str]:
    return re.findall(r"(?:\\.|\S)+", re.sub(r"[,;，；、]\s*(?=@|$)", " ", text))


def _read_pattern(reader: PeopleReader, written: str, line: int) -> str | None:
    """Return None, with a warning, for a line that is skipped."""
    if "\ufffd" in written:
        reader.warn(line, "not_utf8")
    elif _CHARACTER_RANGE.search(written):
        reader.warn(line, "codeowners_range", path=written)
    try:
        return _from_root(written)
    except Invalid as problem:
        reader.skip(line, problem)
        return None


def _owners(reader: PeopleReader, words: list[str], line: int, ignored: set[str]) -> frozenset[str]:
    """`ignored` has the owners without rights that have had their warning: a team can be on thousands of lines."""
    accounts = []
    for word in filter(None, (word.strip(",") for word in words)):
        if word.startswith("@") and "/" not in word:
            accounts.append((word, "", line))
        elif word not in ignored:
            ignored.add(word)
            reader.warn(line, "not_an_account", owner=word)
    return reader.enrol(accounts)


def _from_root(written: str) -> str:
    pattern = normalise(re.sub(r"\\([ #\[\]])", r"\1", written))
    if pattern in (EVERYTHING, "**/*") or written == "*":
        return EVERYTHING
    anchored = "/" in written.rstrip("/")
    return ("" if anchored else "**/") + pattern + ("/" if written.endswith(("/", "/**")) else "")


def _claim(pattern: str, team: Team, rules: Rules) -> Claim:
    # `docs/*` is the files directly in `docs`, unlike in .gitignore.
    covers_below = not pattern.endswith("/*") and pattern != "*"
    return Claim(
        team.module(pattern, rules), Pattern(f"{pattern}*" if pattern.endswith("/") else pattern, covers_below)
    )


def codeowners_ownership(repo: str, rules: Rules, file: CodeOwners) -> Ownership:
    claims = [_claim(pattern, team, rules) for pattern, team in file.teams.items()]
    return PatternOwnership(claims, Ownership(file.root.module(root_name(repo), rules), file.people))
