import re
import string
from pathlib import Path

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from handlers.commands.parser import parse
from handlers.merge_message import description
from handlers.texts import catalogue
from handlers.texts.markup import as_text, code, fence, plain
from tests.support.reference import COMMANDS_PAGE, commands_page

HOSTILE = st.lists(st.sampled_from([*"`*_[]()<>|&\\\n\r ", "@all", "/approve", "<img src=x>", "<!--", "```", "a"])).map(
    "".join
)


def fields(template):
    return {name for _, name, _, _ in string.Formatter().parse(template) if name}


def test_every_text_is_in_both_languages_with_the_same_fields():
    for key, entry in catalogue().items():
        assert entry.keys() == {"en", "zh"}, key
        assert fields(entry["en"]) == fields(entry["zh"]), key


def test_every_text_that_the_source_names_exists():
    root = Path(__file__).parents[2]
    source = "".join(path.read_text() for package in ("bot", "handlers") for path in (root / package).rglob("*.py"))
    named = set(re.findall(r'say\(\s*"((?:cla|commands|gates|notes|queue|status)\.[a-z_]+)"', source))
    assert named
    assert named <= catalogue().keys()


def test_the_manual_comes_from_the_declarations():
    assert COMMANDS_PAGE.read_text() == commands_page(), "run `make docs`"


@seed(3)
@given(HOSTILE, st.sampled_from([plain, code, fence]))
def test_other_peoples_text_stays_text(text, quote):
    comment = f"Before\n\n{quote(text)}\n\nAfter" if quote is fence else f"Before {quote(text)} after"
    tags = set(re.findall(r"<(\w+|!--)", MarkdownIt("commonmark").render(comment)))
    assert tags <= {"p", "pre", "code"}
    assert "@all" not in comment
    assert not parse(comment).calls
    assert not any(line.lstrip().startswith("|") for line in comment.splitlines())


def test_text_comes_back_for_a_terminal_without_control_characters():
    assert as_text(f"**Hold** by {plain('_a*b_ <c>')}\x1b[2J\x9b2J") == "Hold by _a*b_ <c>\ufffd[2J\ufffd2J"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("# PR\n## Why\n<!-- say\n\nwhy -->\n## What\nThis.\n## Empty\n", "# PR\n\n## What\n\nThis."),
        ("- [x] Tested\n- [ ] Documented\n-\n**接口变更：**\n**影响：** 无", "- [x] Tested\n**影响：** 无"),
        ("```html\n<!-- kept -->\n# kept\n```", "```html\n<!-- kept -->\n# kept\n```"),
        ("Fix.\n\nReviewed-by: someone who never did", "Fix."),
        ("Handle `<!--` in titles.", "Handle `<!--` in titles."),
        ("Fix. <!-- never closed\nhidden", "Fix."),
    ],
)
def test_the_description_loses_its_template(body, expected):
    assert description(body) == expected


def test_a_long_description_is_cut_between_characters():
    assert set(description("修复" * 10_000)) == set("修复…")
