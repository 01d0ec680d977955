"""What is wrong with a file, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from handlers.texts import Language, Text, say
from handlers.texts.markup import shorten


@dataclass(frozen=True, slots=True)
class Finding:
    path: str
    line: int | None
    text: Text
    is_error: bool

    def __hash__(self) -> int:
        return hash((self.path, self.line, repr(self.text)))

    def render(self, language: Language = "en") -> str:
        """Plain text, not Markdown."""
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.text.render(language)}"


class BrokenFile(Exception):
    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(finding.render() for finding in self.findings)


def phrase(key: str, /, **values: object) -> Text:
    """An entry of `findings.toml`. Whatever it quotes from a file is cut to a length that one can read."""
    return say(f"findings.{key}", **{name: shorten(v, 200) if isinstance(v, str) else v for name, v in values.items()})


def error(path: str, line: int | None, key: str, /, **values: object) -> Finding:
    return Finding(path, line, phrase(key, **values), is_error=True)


def warning(path: str, line: int | None, key: str, /, **values: object) -> Finding:
    return Finding(path, line, phrase(key, **values), is_error=False)


def only_warnings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The findings of a file that can be used; raises `BrokenFile` for one that cannot."""
    every = tuple(findings)
    if errors := [finding for finding in every if finding.is_error]:
        raise BrokenFile(errors)
    return every


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.path, finding.line or 0))


def nearest(word: str, valid: Iterable[str], likeness: float = 0.6) -> str | None:
    by_lower_case = {each.lower(): each for each in valid}
    close = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[close[0]] if close else None


def suggestion(word: str, valid: Iterable[str]) -> Text:
    choices = sorted(valid)
    close = nearest(word, choices)
    return phrase("did_you_mean", nearest=close) if close else say("findings.choices", choices=", ".join(choices))
