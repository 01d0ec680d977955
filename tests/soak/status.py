"""Reading the bot's status comment, as people do."""

import re

STATUS = "PR Approval Progress"
RETARGETED, UNPROVED = "the target branch changed", "it cannot be proved"
REVERTED = "reverted content"


def asked_to_repeat(status):
    """Whose vote the bot says that it cannot use, and why."""
    lines = re.findall(r"^(.*) voted on `\w+`, which can no longer be compared", status, re.MULTILINE)
    uncompared = dict.fromkeys(re.findall(r"\[\*(\w+)\*\]", " ".join(lines)), UNPROVED)
    reverted = dict(re.findall(rf"(\w+): after your `/\w+`, `\w+` ({REVERTED})", status))
    return uncompared | reverted | dict(re.findall(rf"(\w+): ({UNPROVED}|{RETARGETED})", status))
