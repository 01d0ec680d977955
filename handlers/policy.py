"""What the rest of the bot needs to know of rules and ownership files."""

from handlers.files.kinds import is_community_file, is_policy_file
from handlers.ownership.audit import check_file
from handlers.ownership.changes import EditReview, review_edit
from handlers.ownership.sources import Policy, Sources, TestsOrigin, build_policy

__all__ = [
    "EditReview",
    "Policy",
    "Sources",
    "TestsOrigin",
    "build_policy",
    "check_file",
    "is_community_file",
    "is_policy_file",
    "review_edit",
]
