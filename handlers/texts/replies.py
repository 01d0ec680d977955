"""The few comments besides the status."""

from handlers.commands import COMMANDS
from handlers.commands.declaration import Command, Trait
from handlers.review.tally import Review
from handlers.rules import Rules
from handlers.snapshot import Snapshot
from handlers.texts import Language, say
from handlers.texts.markup import code
from handlers.texts.status import person


def passes_review(snapshot: Snapshot, review: Review) -> bool:
    withdrawals = [each for each in snapshot.orders.objections.values() if each.command_name != "hold"]
    return review.complete and bool(review.reviewers) and not withdrawals


def review_guide(snapshot: Snapshot, review: Review) -> str:
    approvers = ", ".join(person(snapshot, login) for login in review.approvers)
    reviewers = ", ".join(person(snapshot, login) for login in review.reviewers)
    key = "status.guide" if passes_review(snapshot, review) else "status.guide_outdated"
    guide = say(key, approvers=approvers, reviewers=reviewers).render(snapshot.policy.rules.language)
    return f"### Review Guide\n\n{guide}"


def _row(command: Command, language: Language) -> str:
    examples = "<br>".join(map(code, command.examples))
    return f"| {examples} | {command.who.describe().render(language)} | {command.summary.render(language)} |"


def command_table(language: Language, *, with_tests: bool = True) -> str:
    commands = [command for command in COMMANDS.values() if with_tests or Trait.TESTING not in command.traits]
    return "\n".join(
        [say("commands.columns").render(language), "|---|---|---|", *(_row(c, language) for c in commands)]
    )


def help_reply(rules: Rules) -> str:
    table = command_table(rules.language, with_tests=rules.tests is not None)
    return f"{say('commands.intro').render(rules.language)}\n\n{table}"
