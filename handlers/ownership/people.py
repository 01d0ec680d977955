"""The people that a file names."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from handlers.files.document import Node
from handlers.files.lenient import Reader, text_of

# AtomGit and GitCode are one service with one set of accounts.
_GITCODE_KEYS = ("gitcode_id", "atomgit_id")
_USUAL_ID_KEYS = (*_GITCODE_KEYS, "gitee_id", "github_id", "gitea_id")
_LOGIN = re.compile(r"@?(\w[\w.-]{0,99}(?:\[bot\])?)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Person:
    spelling: str
    name: str = ""


def login_in(text: str) -> str | None:
    match = _LOGIN.fullmatch(text.strip())
    return match[1] if match else None


def directory(people: Iterable[Person]) -> dict[str, Person]:
    """By login. The first mention that has a name wins, else the first."""
    known: dict[str, Person] = {}
    for person in people:
        login = person.spelling.lower()
        if login not in known or (person.name and not known[login].name):
            known[login] = person
    return known


def _id_keys(forge_kind: str) -> tuple[str, ...]:
    return _GITCODE_KEYS if forge_kind == "gitcode" else (f"{forge_kind}_id",)


class PeopleReader(Reader):
    def __init__(self, path: str, limiting: Collection[str] = (), forge_kind: str | None = None) -> None:
        """Without a `forge_kind`, as when a file is checked alone, any forge's id names a person."""
        super().__init__(path, limiting)
        self._id_keys = _id_keys(forge_kind) if forge_kind else _USUAL_ID_KEYS
        self._person_keys = tuple(dict.fromkeys((*_USUAL_ID_KEYS, *self._id_keys, "name", "email", "organization")))
        self._people: list[Person] = []

    @property
    def people(self) -> tuple[Person, ...]:
        return tuple(dict.fromkeys(self._people))

    def logins(self, fields: dict[str, Node], key: str) -> frozenset[str]:
        """A list of plain logins."""
        return self.enrol((text, "", line) for text, line in self.texts(fields, key))

    def persons(self, fields: dict[str, Node], key: str) -> frozenset[str]:
        """A list of `{gitcode_id, name, email}`."""
        return self.enrol(filter(None, (self._person(row, key) for row in self.rows(fields, key))))

    def enrol(self, mentions: Iterable[tuple[str, str, int]]) -> frozenset[str]:
        logins: set[str] = set()
        for text, name, line in mentions:
            if not (login := login_in(text)):
                self.warn(line, "login_ignored", login=text)
            elif login.lower() in logins:
                self.warn(line, "listed_twice", login=login)
            else:
                logins.add(login.lower())
                self._people.append(Person(login, name))
        return frozenset(logins)

    def _person(self, row: Node, key: str) -> tuple[str, str, int] | None:
        fields = self.fields(row, key, self._person_keys) if isinstance(row.value, dict) else {}
        ids = [id_key for id_key in self._id_keys if id_key in fields]
        filled = [id_key for id_key in ids if text_of(fields[id_key])]
        if filled:
            return text_of(fields[filled[0]]), text_of(fields.get("name")), fields[filled[0]].line
        self.warn(fields[ids[0]].line if ids else row.line, "no_id", key=(ids or self._id_keys)[0])
        return None
