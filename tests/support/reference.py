"""Writes the manual's page of commands from their declarations."""

from pathlib import Path

from handlers.texts.replies import command_table

COMMANDS_PAGE = Path(__file__).parents[2] / "docs" / "commands.md"


def commands_page():
    return (
        "# Commands\n\n"
        "`make docs` writes this page from the code. `/help` gives the same table on a PR.\n"
        "[Contributing with dukou](contributors.md) says how commands are read, and who an owner is.\n\n"
        f"{command_table('en')}\n\n## 中文\n\n{command_table('zh')}\n"
    )


if __name__ == "__main__":
    COMMANDS_PAGE.write_text(commands_page())
