"""Everything that the bot says, in English and Chinese, from the catalogue beside this file."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Literal

Language = Literal["en", "zh"]


@cache
def catalogue() -> dict[str, dict[Language, str]]:
    """Each entry `[name]` of `catalogue/topic.toml`, under the key `topic.name`."""
    return {
        f"{file.name.removesuffix('.toml')}.{name}": entry
        for file in (resources.files(__name__) / "catalogue").iterdir()
        for name, entry in tomllib.loads(file.read_text(encoding="utf-8")).items()
    }


@dataclass(frozen=True, slots=True)
class Text:
    """A sentence whose language is not chosen yet. Values go in as they are: escape users' text with `markup`."""

    key: str
    values: dict[str, object] = field(default_factory=dict)

    def render(self, language: Language = "en") -> str:
        values = {name: v.render(language) if isinstance(v, Text) else v for name, v in self.values.items()}
        return catalogue()[self.key][language].format_map(values)


def say(key: str, /, **values: object) -> Text:
    return Text(key, values)
