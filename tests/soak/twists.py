"""What people do to a PR in the middle of its review."""

import asyncio
from contextlib import suppress

from bot.playground import Change as Commit
from bot.playground import Refused
from tests.soak import phrases, project
from tests.soak.change import Over, word_of
from tests.soak.project import MODULES, module_of

TWISTS = {}
OBJECTION_TWISTS = ("mistype_withdrawal", "mistype_hold")
"""These come last: no promise says whether an objection returns when the vote that cleared it is deleted."""


def twist(function):
    TWISTS[function.__name__] = function
    return function


def _a_voter(change):
    return change.random.choice(change.votes).comment.author if change.votes else None


def _a_file(change):
    return change.random.choice(sorted(path for path, text in change.files.items() if text))


def _someone_missing(change):
    return next(reversed(change.missing()), None)


@twist
async def cancel(change):
    if login := _a_voter(change):
        change.take_back(login)
        await change.say(f"{word_of(login)} cancel", login)


@twist
async def delete(change):
    for comment in change.take_back(_a_voter(change)):
        await comment.delete()


@twist
async def edit_away(change):
    for comment in change.take_back(_a_voter(change)):
        await comment.edit("On second thoughts, no.")


@twist
async def edit_in(change):
    if login := _someone_missing(change):
        change.last.add(login)
        comment = await change.say("I will have a look.", login)
        # The forge's times are whole seconds, so a sooner edit looks like the comment's first text.
        await asyncio.sleep(1)
        await change.pause()
        await comment.edit(word_of(login))


@twist
async def vote_without_right(change):
    if login := _someone_missing(change):
        change.last.add(login)
        entitled = set().union(*(MODULES[module_of(path)].people for path in change.files))
        for other in {change.pull.author, min({"chen", "sun", "zhao", "yan"} - entitled)}:
            await change.say("/approve", other)


@twist
async def label_by_hand(change):
    if login := _someone_missing(change):
        change.last.add(login)
        await change.pull.add_labels(["lgtm", "approved"])


@twist
async def push(change):
    await change.push(change.write(_a_file(change)))


@twist
async def push_elsewhere(change):
    await change.push(change.note())


@twist
async def push_and_remove(change):
    """Content that would enter history, and is not in the diff."""
    path = f"docs/{change.random.choice(project.AREAS)}/{change.name}-gone-{len(change.files)}.md"
    await change.pull.push_commits([Commit(change.write(path)), Commit({path: None})])
    change.files = change.files | {path: None}


@twist
async def swap(change):
    """A vote is won for other content, and the first is then put back. Only the forge's log can show this."""
    if change.repo.forge.quirks.logs_pushes and (login := _someone_missing(change)):
        head, files = change.pull.head, change.files
        await push(change)
        await change.review([login])
        await change.pause()
        await change.pull.force_push(head)
        change.files = files


@twist
async def rebase(change):
    change.from_first_commit = False
    with suppress(Refused):
        await change.pull.rebase()


@twist
async def squash(change):
    await change.pull.squash()


async def _unless_merged(change, verb, *arguments):
    """The playground does not keep these two verbs out of a merge that is under way."""
    async with change.repo.changing():
        if change.pull.merged:
            raise Over
        await verb(*arguments)


@twist
async def retarget(change):
    if change.from_first_commit:
        others = [branch for branch in project.METHODS if branch != change.pull.target]
        await _unless_merged(change, change.pull.retarget, change.random.choice(others))
        change.retargets += 1


@twist
async def close_and_reopen(change):
    await _unless_merged(change, change.pull.close)
    await change.pause()
    await change.pull.reopen()


@twist
async def hold(change):
    if not change.holder:
        change.holder = change.random.choice([change.pull.author, "sun"])
        await change.say("/hold", change.holder)


@twist
async def mistype_withdrawal(change):
    if login := _a_voter(change):
        change.objectors[login] = f"{word_of(login)} cancel"
        await change.say(change.random.choice(phrases.MISTYPED_WITHDRAWALS), login)


@twist
async def mistype_hold(change):
    login = change.random.choice([change.pull.author, "sun"])
    change.objectors[login] = "/hold"
    await change.say(change.random.choice(phrases.MISTYPED_HOLDS), login)


@twist
async def mistype_vote(change):
    if login := _someone_missing(change):
        change.last.add(login)
        await change.say(change.random.choice(phrases.MISTYPED_VOTES), login)


@twist
async def mention_command(change):
    """Text that blocks nothing: it is quoted, it is no objection, or its writer is not entitled to one."""
    if change.random.random() < 0.3:
        await change.say(change.random.choice(phrases.MISTYPED_HOLDS + phrases.MISTYPED_WITHDRAWALS), "visitor")
    else:
        await change.say(change.random.choice(phrases.NON_OBJECTIONS), _a_voter(change))


@twist
async def stop_and_compile(change):
    await change.say("stop")
    await change.pause()
    await change.say("compile")


@twist
async def reword(change):
    await change.pull.edit(title=f"{change.pull.title}, reworded", body="Now with a description.")
