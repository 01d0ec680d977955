import re

from markdown_it import MarkdownIt

from handlers.texts import catalogue
from handlers.texts.report import render_log_links, render_report
from runners.findings import Blame
from runners.report import Lack, RunState
from runners.selection import Why

HOSTILE = r"""
    import unittest
    TEXT = "@all ```\n```\n/approve\n# Title\n| a | b |\n<script>alert(1)</script></details> " + "字" * 3000
    class TestMany(unittest.TestCase):
        pass
    for n in range(5000):
        word = "abcdefghijklmnopqrstuvwxyz"[n % 26] if n >= 4000 else ""
        text = f"{word} {n} {TEXT[:80 if n % 100 else None]}"
        setattr(TestMany, f"test_{n} @all `</table>", lambda self, text=text: self.fail(text))
    unittest.main()
"""


async def test_case_24_thousands_of_hostile_failures_make_a_bounded_inert_report(lab):
    await lab.cpu_runner(name="@all <b>|")
    report = await lab.run({"test_many.py": HOSTILE}, style="script")
    assert (report.rows[0].failed, report.causes[0].count) == (5000, 4000)
    for language in ("en", "zh"):
        for rendered in (render_report(report, language), render_log_links(report, language)):
            html = MarkdownIt().render(rendered)
            assert len(rendered.encode()) <= 20_000
            assert not re.search(r"@\w|^\s*\|", rendered, re.MULTILINE)
            assert not re.search(r"<script|<b>|<h[12]", html)
            assert html.count("</details>") == html.count("<details>")
            paragraphs = (token.content for token in MarkdownIt().parse(rendered) if token.type == "inline")
            assert not any(re.search(r"^\s*/", paragraph, re.MULTILINE) for paragraph in paragraphs)
    assert "more cause(s) are in the logs" in render_report(report, "en")
    assert await lab.service.report(report.run_id) == report
    assert report.secret in render_log_links(report.model_copy(update={"logs_url": None}), "en")


def test_every_state_has_its_words():
    families = {"state": RunState, "wait": Lack, "blame": Blame, "advice": Blame, "why": Why}
    assert {f"report.{name}_{member}" for name, members in families.items() for member in members} <= set(catalogue())
