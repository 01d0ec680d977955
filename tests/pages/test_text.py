"""Logs of any size and shape, and Markdown that stays harmless."""

import tracemalloc

import pytest

from bot.web import logs
from bot.web.render import diff_lines, inline, marked
from handlers.texts.markup import code, plain

MARKUP = "<b>bold</b> ![i](http://127.0.0.1/i.png) [l](javascript:void(0)) <http://127.0.0.1/> `x` @lin"


def test_markdown_brings_no_html_image_or_odd_link():
    assert inline(plain(MARKUP)).unescape() == MARKUP
    assert "<" not in inline(plain(MARKUP))
    assert inline(code(MARKUP)).count("<") == 2
    raw = inline(MARKUP)
    assert [word for word in ("<b>", "<img", 'href="javascript') if word in raw] == []
    assert marked("<a>\n<A>", "<a", 1) == '<mark class="">&lt;a</mark>&gt;\n<mark class="here">&lt;A</mark>&gt;'


@pytest.mark.parametrize("text", ["", "a line of 渡口\n" * 20_000, "渡" * 100_000], ids=["empty", "lines", "one line"])
def test_windows_add_up_to_the_log(tmp_path, text):
    (path := tmp_path / "a.log").write_text(text)
    windows = [logs.read_window(path, 0)]
    while windows[-1].end < windows[-1].size:
        windows.append(logs.read_window(path, windows[-1].end, exactly=True))
    assert "".join(window.text for window in windows) == text
    assert logs.read_window(path, None).end == len(text.encode())


def test_a_search_crosses_chunks_and_holds_little_memory(tmp_path):
    line, path = b"." * 1023 + b"\n", tmp_path / "a.log"
    with path.open("wb") as log:
        log.write(line * 1023 + b"." * 1021 + b"NeEdle needle\n")
        log.writelines([line] * 30_000)
        log.write(b"\x1b[31ma needle\x1b[0m \xff")
    tracemalloc.start()
    found, window = logs.matches(path, "needle", 0), logs.read_window(path, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(match.line, match.text.strip(".")[:10]) for match in found] == [
        (1024, "NeEdle nee"),
        (31_025, "a needle �"),
    ]
    assert window.text.endswith("\na needle �")
    assert peak < 6 << 20
    assert logs.matches(path, "needle", found[0].offset + 20) == found[1:]
    assert len(logs.matches(path, ".", 0)) == logs.MOST_MATCHES


def test_a_difference_keeps_its_change_of_mode():
    header = "diff --git a/a b/a\nold mode 100644\nnew mode 100755\n"
    hunk = "index 1..2\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- a\r\n+b\r\n"
    assert diff_lines(header) == ["old mode 100644", "new mode 100755"]
    assert diff_lines(header + hunk) == [*diff_lines(header), "@@ -1 +1 @@", "--- a", "+b"]
