"""The forge's history, written down for the oracle. The playground itself forgets what is edited or deleted."""

import asyncio
import json
import re
from collections import defaultdict

from bot.playground.events import BranchEvent, CommentEvent
from bot.playground.hooks import Hooks


def _entry(event):
    if isinstance(event, BranchEvent):
        return {"what": "branch", "target": event.branch, "before": event.before, "after": event.after}
    if isinstance(event, CommentEvent):
        pull, comment = event.comment.pull, event.comment
        details = {"what": f"comment {event.action}", "id": comment.id, "body": comment.body}
    else:
        pull, details = event.pull, {"what": event.action, "labels": list(event.labels), "after": event.after}
    return details | {"number": pull.number, "head": pull.head, "target": pull.target, "base": pull.base}


class Journal(Hooks):
    """Takes the place of the forge's webhook sender, through which every event passes."""

    def __init__(self, forge):
        super().__init__(forge)
        self.forge, self.entries = forge, []
        self.stirred = defaultdict(asyncio.Event)
        self.bot_comments = asyncio.Queue()

    def emit(self, repo, event):
        self.entries.append(entry := _entry(event) | {"at": self.forge.now(), "by": event.by})
        self.stirred[entry.get("number")].set()
        if isinstance(event, CommentEvent) and event.by == self.forge.bot_login:
            self.bot_comments.put_nowait(event.comment)
        super().emit(repo, event)

    def save(self, path):
        forge = self.forge
        listings = [
            {"what": "listed", "number": int(found[1]), "at": call.at, "by": forge.bot_login}
            for call in forge.calls
            if not call.is_write and call.status == 200 and (found := re.search(r"/pulls/(\d+)/comments$", call.path))
        ]
        events = sorted(self.entries + listings, key=lambda entry: entry["at"])
        path.write_text(json.dumps({"bot": forge.bot_login, "logs_pushes": forge.quirks.logs_pushes, "events": events}))
