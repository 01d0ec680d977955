"""The text of the commit that lands."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt

from handlers.review.tally import Review
from handlers.snapshot import Snapshot
from handlers.texts.markup import shorten
from handlers.trailers import CO_AUTHOR_KEY, Line, Trailer, escape_subject, extract_trailers, format_body, is_approval

LONGEST_TITLE = 200
LONGEST_BODY = 65_536
LONGEST_DESCRIPTION = 8000

_markdown = MarkdownIt("commonmark")
_CODE_OR_COMMENT = re.compile(r"(`[^`\n]+`)|<!--.*?(?:-->|\Z)", re.DOTALL)
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s|$)")
# An unticked box, a bare bullet, a bold prompt that nobody answered, a rule, and a review that nobody gave.
_FILLER = re.compile(
    r"\s*(?:(?:[-*+]|\d+\.)(?:\s+\[ \].*|\s*)|(?:[-*+]\s+)?\*\*[^*]+(?:[:：]\*\*|\*\*[:：])\s*|-{3,}\s*"
    r"|(?:reviewed|approved)-by\s*:.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class CommitMessage:
    sha: str
    author_name: str
    author_email: str
    subject: str
    body: str


def _lines(body: str) -> Iterator[Line]:
    """Each line that is worth keeping, and whether it is code, which stays as it was typed."""
    lines = re.split(r"\r\n?|\n", body)
    fences = [token.map for token in _markdown.parse(body) if token.type == "fence" and token.map]
    position = 0
    for start, end in [*fences, [len(lines), len(lines)]]:
        prose = _CODE_OR_COMMENT.sub(r"\1", "\n".join(lines[position:start]))
        yield from (Line(line.rstrip()) for line in prose.split("\n") if not _FILLER.fullmatch(line))
        yield from (Line(line, is_code=True) for line in lines[start:end])
        position = end


def parse_description(body: str) -> tuple[str, list[Trailer]]:
    """Return the PR's description, without what its template left behind, and the trailers that it had."""
    lines, trailers = extract_trailers(_lines(body[:LONGEST_BODY].replace("\0", "")), is_commit=False)
    kept: list[str] = []
    unanswered: list[tuple[int, str]] = []
    for line, is_code in lines:
        if not is_code and (heading := _HEADING.match(line)):
            level = len(heading[1])
            unanswered = [*(outer for outer in unanswered if outer[0] < level), (level, line)]
        elif line or is_code:
            for _, title in unanswered:
                kept += ["", title, ""] if kept and kept[-1] else [title, ""]
            unanswered = []
            kept.append(line)
        elif kept and kept[-1]:
            kept.append("")
    return shorten("\n".join(kept).strip(), LONGEST_DESCRIPTION), trailers


def description(body: str) -> str:
    return format_body(*parse_description(body))


def _parse_commit_body(body: str) -> tuple[str, list[Trailer]]:
    """Approvals are dropped, since they were not given for the commit that is being written."""
    lines = (Line(line.rstrip()) for line in re.split(r"\r\n?|\n", body))
    remaining, trailers = extract_trailers(lines, is_commit=True)
    text = "\n".join(line.text for line in remaining if not (is_approval(line.text) and "-by" in line.text.lower()))
    return text.strip(), trailers


def _list_authors(commits: Sequence[CommitMessage]) -> list[Trailer]:
    return [Trailer(CO_AUTHOR_KEY, f"{c.author_name} <{c.author_email}>") for c in commits if c.author_email]


def _combine(text: str, commits: Sequence[CommitMessage]) -> tuple[str, list[Trailer]]:
    """Return `text` followed by each commit body that it lacks, and the trailers of `commits`."""
    trailers = []
    for commit in commits:
        body, found = _parse_commit_body(commit.body)
        trailers += found
        if len(text) < LONGEST_DESCRIPTION and " ".join(body.split()) not in " ".join(text.split()):
            text = body if " ".join(text.split()) in " ".join(body.split()) else f"{text}\n\n{body}"
    return shorten(text, LONGEST_DESCRIPTION), trailers


def merge_title(snapshot: Snapshot) -> str:
    return escape_subject(shorten(" ".join(snapshot.pull.title.split()), LONGEST_TITLE))


def merge_body(snapshot: Snapshot, review: Review, squashed: Sequence[CommitMessage]) -> str:
    """`squashed` is empty for the other methods, which keep each commit with its author and trailers."""
    spelling = snapshot.policy.ownership.spelling
    text, trailers = parse_description(snapshot.pull.body)
    commit_text, commit_trailers = _combine("", squashed)
    approvals = [
        *(Trailer("Reviewed-by", spelling(login)) for login in review.reviewers),
        *(Trailer("Approved-by", spelling(login)) for login in review.approvers),
    ]
    return format_body(text or commit_text, [*trailers, *commit_trailers, *_list_authors(squashed)], approvals)


def format_backport_body(pull_body: str, commits: Sequence[CommitMessage], origin: str) -> str:
    """Return the message body for a backport of the commit `origin`. Its author is that of the first of `commits`."""
    text, trailers = parse_description(pull_body)
    text, commit_trailers = _combine(text, commits)
    co_authors = _list_authors([commit for commit in commits if commit.author_email != commits[0].author_email])
    return format_body(f"{text}\n\n(cherry picked from commit {origin})", [*trailers, *commit_trailers, *co_authors])
