"""Comments that resemble a command. People type them, and the oracle knows each by its exact text."""

MISTYPED_WITHDRAWALS = (
    "/approve cancle",
    "/aprove cancel",
    "/lgtm cancle",
    "/remove-lgtm",
    "/lgtm remove",
    "/unapprove",
    "/lgtm 取消",
    "I found a leak, so /lgtm cancel",
)
MISTYPED_HOLDS = (
    "/hlod",
    "This needs the new driver first /hold",
    "![profile](profile.png)\n/hold",
    "- /hold",
    "先别合入",
)
MISTYPED_VOTES = ("/lgmt", "/aprove", "lgtm", "/lgtm once you fix this")
NON_OBJECTIONS = (
    "> /hold\n\nThat was on another PR.",
    "Type `/lgtm cancel` if you disagree.",
    "```\n/hold\n```",
    "The notes are in docs/queue/hold",
    "See https://example.com/hold",
    "/hold cancle",
)
