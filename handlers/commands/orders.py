"""What a PR's comments add up to."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from handlers.commands.declaration import Call, Role, Trait
from handlers.commands.objections import Objection
from handlers.facts import MergeMethod
from handlers.review.proof import Moment
from handlers.texts import Text, say
from handlers.texts.markup import plain


@dataclass(frozen=True, slots=True)
class Said:
    """One command, by someone who may give it."""

    id: str
    order: int
    login: str
    roles: Role
    call: Call
    moment: Moment
    is_old: bool = False
    is_unconfirmed: bool = False
    """The login belongs to another account than before, so it has none of that account's rights."""


class Errand(Enum):
    """Something to be done once."""

    HELP = auto()
    LOG_LINKS = auto()
    CHECK_CLA = auto()
    CHECK_PR = auto()
    CLOSE = auto()
    FRONT = auto()
    RUN = auto()
    RUN_MORE = auto()
    RETRY = auto()
    REBUILD = auto()
    ADD_LABEL = auto()
    REMOVE_LABEL = auto()
    LIST_BRANCHES = auto()
    REVERT = auto()


@dataclass(frozen=True, slots=True)
class Request:
    errand: Errand
    said: Said
    label: str = ""

    @property
    def id(self) -> str:
        return f"{self.said.id}/{self.label}"


@dataclass(slots=True)
class Orders:
    approve_implies_lgtm: bool = True
    votes: list[Said] = field(default_factory=list)
    holds: dict[str, Said] = field(default_factory=dict)
    objections: dict[str, Objection] = field(default_factory=dict)
    """By login, a possible withdrawal or hold that no clear command has followed."""
    method: MergeMethod | None = None
    cla_cancelled_by: str = ""
    issue_waived: bool = False
    go_aheads: list[Said] = field(default_factory=list)
    """The requests for tests since the last `stop`."""
    extra_tests: list[Said] = field(default_factory=list)
    stop: Said | None = None
    syncs: list[Said] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    labels_asked: Counter[int] = field(default_factory=Counter)
    """By the comment's `order`."""
    notes: dict[str, Text] = field(default_factory=dict)
    """For each person, why their latest command was not taken."""

    def ask(self, errand: Errand, said: Said, label: str = "") -> None:
        self.requests.append(Request(errand, said, label))

    def add_objection(self, login: str, roles: Role, objection: Objection, *, is_old: bool = False) -> bool:
        """Block the merge, and return True, if `login` is entitled to the command that `objection` resembles."""
        name = objection.command_name
        if not Call(name).command.who & roles:
            return False
        if name == "hold":
            if login in self.holds or (objection.may_cancel_hold and (self.holds or self.objections)):
                return False
        elif name != "cla cancel":
            cancel_names = [f"{vote.call.name} cancel" for vote in self.votes if vote.login == login]
            if objection.requires_same_vote and name not in cancel_names:
                return False
            if not cancel_names:
                # The previous bot let any owner cancel the votes of others, so an old one may be meant as a veto.
                is_old_veto = is_old and objection.has_prefix and bool(self.votes)
                is_veto = Role.OWNER in roles and (objection.is_rejection or is_old_veto)
                return is_veto and self.add_objection(login, roles, replace(objection, command_name="hold"))
            implies_name = name == "lgtm cancel" and self.approve_implies_lgtm and "approve cancel" in cancel_names
            if name not in cancel_names and not implies_name:
                objection = replace(objection, command_name=cancel_names[-1])
        self.objections[login] = objection
        return True

    def clear_objection(self, said: Said) -> None:
        """Drop the writer's objection if `said` settles it. `/hold cancel` clears objections in its own effect."""
        command, objection = said.call.command, self.objections.get(said.login)
        if not objection or said.is_unconfirmed:
            return
        if Trait.VOTE in command.traits:
            # `/lgtm` says nothing about an approve that its writer tried to withdraw.
            is_settled = command.name != "lgtm" or objection.command_name != "approve cancel"
        else:
            # A withdrawal is no consent to merge on other people's votes.
            is_settled = command.name == "hold" or (command.is_objection and objection.command_name != "hold")
        if is_settled:
            del self.objections[said.login]

    def withdraw(self, said: Said, *names: str) -> None:
        kinds = [vote for vote in self.votes if vote.call.name in names]
        withdrawn = [vote for vote in kinds if vote.login == said.login]
        if not withdrawn and said.is_old and Role.OWNER in said.roles:
            # The robot before us took this as a veto, and the owner is relying on it.
            withdrawn = kinds
        elif not withdrawn:
            # Someone who has cast another kind of vote may have meant that one.
            is_blocking = self.add_objection(said.login, said.roles, Objection(said.call.text, said.call.name))
            if kinds and not is_blocking:
                self.notes[said.login] = say("notes.nothing_to_cancel", login=plain(said.login))
        gone = set(map(id, withdrawn))
        self.votes = [vote for vote in self.votes if id(vote) not in gone]
