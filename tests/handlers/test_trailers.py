"""Commit messages, as `git interpret-trailers` reads them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handlers.merge_message import CommitMessage, format_backport_body, parse_description
from handlers.trailers import Trailer, escape_subject, format_body
from tests.support.trailers import parse_trailers

SIGN_OFF = "Signed-off-by: Mei <mei@example.com>"
SCISSORS = f"# {'-' * 24} >8 {'-' * 24}"
LINES = [
    *("", "", "Prose.", "```", "~~~", "    indented", "# Heading", "<!--", "-->", "Conflicts:", "\tfile.py"),
    *("---", "--- ", "--- a/file", "---\tx", SCISSORS, SIGN_OFF, "Fixes: #1", "(cherry picked from commit abc)"),
    *("Approved-by: chen", "approved-by : chen", "APPROVED-BY:chen", "Approved-by\t: chen", "Reviewed-by: chen"),
    *("Acked-by: chen", "Reviewed-and-tested-by: chen", "Approver: chen", "LGTM: chen", "Merged-by: chen"),
]


def create_message(description, approvals=(), title="Title"):
    return f"{escape_subject(title)}\n\n{format_body(*parse_description(description), approvals).strip()}\n"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(LINES), max_size=8), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_only_real_approvals_are_trailers(lines, newline, is_approved):
    approvals = [Trailer("Approved-by", "wei")] if is_approved else []
    text = newline.join(lines)
    commit = CommitMessage("", "Mei", "mei@example.com", "Title", text)
    backport = f"Title\n\n{format_backport_body(text, [commit], 'abc')}\n"
    title = next((line.strip() for line in lines if line.strip()), "Title")
    for message, expected in ((create_message(text, approvals, title), approvals), (backport, [])):
        keys = [trailer.partition(":")[0].lower() for trailer in parse_trailers(message)]
        assert [key for key in keys if key not in ("signed-off-by", "fixes", "conflicts")] == [
            approval.key.lower() for approval in expected
        ]


@pytest.mark.parametrize(
    ("description", "text", "trailers"),
    [
        (f"Fix.\n\nFixes: #12\n{SIGN_OFF}", "Fix.", ["Fixes: #12", SIGN_OFF]),
        (f"Fix.\n{SIGN_OFF}\n\n## Tests\n\nRan them.", "Fix.\n\n## Tests\n\nRan them.", [SIGN_OFF]),
        ("## Issue\nFixes: #12\n\n## What\nThis.", "## What\n\nThis.", ["Fixes: #12"]),
        ('Fix.\n\nFixes: 0123abc ("a long\n  subject")', "Fix.", ['Fixes: 0123abc ("a long subject")']),
        ("Fix.\n\nChange-Id: I01\nTested-by: kai", "Fix.", ["Change-Id: I01", "Tested-by: kai"]),
        (f"Fix.\n\n{SIGN_OFF}\n{SIGN_OFF}", "Fix.", [SIGN_OFF]),
        ("Fixes: the crash when the\nlist is empty.", "Fixes: the crash when the\nlist is empty.", []),
        ("Fix.\n\nNote: this is slow", "Fix.\n\nNote: this is slow", []),
        (f"```\n{SIGN_OFF}\n```", f"```\n{SIGN_OFF}\n```", []),
        (f"{'Long. ' * 2000}\n\n{SIGN_OFF}", f"{'Long. ' * 2000}"[:7999] + "…", [SIGN_OFF]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_description_trailers_stay_trailers(description, text, trailers):
    message = create_message(description, [Trailer("Approved-by", "wei")])
    assert parse_trailers(message) == [*trailers, "Approved-by: wei"]
    assert parse_description(description)[0] == text
