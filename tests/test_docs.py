"""The manual against the product."""

import re
from pathlib import Path

import click
import pytest

from bot.cli import main
from bot.config import load_config
from handlers.policy import check_file

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_commands_and_their_options_exist(page):
    for name, rest in re.findall(
        r"(?:^ *|`)dukou ([a-z-]+)\b((?: [^`\n#|]*)?)(?:`|$(?<![.,]))", page.read_text(), re.M
    ):
        if options := re.findall(r"(?<!\S)--[a-z-]+", rest):
            command = main.get_command(click.Context(main), name)
            assert set(options) <= {"--help", *(word for each in command.params for word in each.opts)}, f"{name}{rest}"


def test_examples_load(tmp_path):
    examples = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    settings = [text for text in examples if re.search("^forges:", text, re.MULTILINE)]
    rules = [text for text in examples if re.search("^(tests|modules|lgtm_need_nums):", text, re.MULTILINE)]
    assert settings
    assert rules
    for text in settings:
        (tmp_path / "config.yaml").write_text(text)
        load_config(
            tmp_path / "config.yaml", dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), "a-long-enough-secret-0123")
        )
    for text in rules:
        assert not [finding.render() for finding in check_file(".infra/dukou.yaml", text.encode()) if finding.is_error]


def test_the_readme_lists_every_page():
    for readme in ("README.md", "README.zh.md"):
        linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / readme).read_text()))
        assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}
