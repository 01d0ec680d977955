"""The names of keys, and the format of what is stored under them."""

FORMAT_VERSION = 2
"""Raise it when an earlier release would misread what this one stores. See upgrade.py and tests/operations/stored/."""
FORMAT_KEY = "dukou:format"
"""The one name that no release may change."""
ALL_KEYS = "dukou:*"
PREFIX = "dukou:1"
"""It does not follow the format, so that an upgrade has no keys to rename."""


def key(*parts: object) -> str:
    return ":".join([PREFIX, *map(str, parts)])
