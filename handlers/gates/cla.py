"""The gate on the contributor licence agreement."""

from collections.abc import Iterator

from handlers.gates.check import Check
from handlers.snapshot import ClaFacts, Commit, Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, plain


def masked(email: str) -> str:
    name, at, domain = email.partition("@")
    return f"{name[: min(2, len(name) // 2)]}***{at}{domain}"


def _unsigned(commit: Commit, cla: ClaFacts) -> Text:
    email = cla.emails[commit.sha]
    values = {"sha": commit.sha[:8], "subject": plain(commit.subject, 60)}
    # Masked, the address cannot be taken for a mention, and people must be able to search for it.
    shown = code(masked(email), 80).replace("*@\u200b", "*@")
    if email in cla.invalid_emails:
        return say("cla.commit_invalid_email", **values, email=shown)
    return say("cla.commit_unsigned", **values, email=shown) if email else say("cla.commit_no_email", **values)


def describe_fixes(cla: ClaFacts) -> Iterator[Text]:
    """What the author must do: sign with an address, or replace one that cannot sign."""
    values = {"url": cla.sign_url, "flag": "" if cla.by_committer else " --reset-author"}
    unusable_emails = {email for email in cla.emails.values() if not email or email in cla.invalid_emails}
    if any(is_signed is False and email not in unusable_emails for email, is_signed in cla.signed.items()):
        yield say("cla.fix", **values)
    if unusable_emails:
        yield say("cla.fix_invalid_email", **values)


def cla_signed(snapshot: Snapshot) -> Iterator[Check]:
    # With no fork point, no commit has been read.
    if not (cla := snapshot.cla) or not snapshot.content.fork_point:
        return
    answers = {sha: cla.signed.get(email) if email else False for sha, email in cla.emails.items()}
    unsigned = tuple(
        Check("commit", False, _unsigned(commit, cla))
        for commit in snapshot.content.commits
        if answers.get(commit.sha) is False
    )
    if login := snapshot.orders.cla_cancelled_by:
        yield Check("cla", False, say("cla.cancelled", login=plain(login)))
    elif unsigned:
        yield Check("cla", False, say("cla.unsigned"), unsigned)
    elif None in answers.values():
        yield Check("cla", False, say("cla.unknown"), unknown=True)
    else:
        yield Check("cla", True, say("cla.signed"))
