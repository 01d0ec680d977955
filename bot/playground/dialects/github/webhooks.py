"""GitHub's webhooks. It has no password mode, so every hook with a secret is signed."""

from uuid import uuid4

from bot.playground.changes import email_of
from bot.playground.dialects.github import shapes
from bot.playground.dialects.webhooks import Payloads, Webhooks, body_signature
from bot.playground.dialects.wire import Json, encode, utc_time
from bot.playground.events import NO_COMMIT, BranchEvent, CommentEvent, PullEvent
from bot.playground.hooks import Delivery, Hook
from bot.playground.repo import Repo
from bot.playground.storage import Commit

COMMITS_SHOWN = 20


class GitHubWebhooks(Webhooks):
    def seal(self, hook: Hook, name: str, payload: Json) -> Delivery:
        body = encode(payload)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/playground",
            "X-GitHub-Event": name,
            "X-GitHub-Delivery": str(uuid4()),
            "X-GitHub-Hook-ID": str(hook.id),
        }
        if hook.secret:
            headers["X-Hub-Signature-256"] = body_signature(hook.secret, body)
        return Delivery(hook, name, payload, headers, body)

    async def for_pull(self, event: PullEvent) -> Payloads:
        pull = event.pull
        shared = {"number": pull.number, "pull_request": await shapes.full_pull(pull, pull.head)}
        return [("pull_request", action | shared | _envelope(pull.repo, event.by)) for action in _actions(event)]

    async def for_comment(self, event: CommentEvent) -> Payloads:
        comment, pull = event.comment, event.comment.pull
        note, payload = shapes.note(comment), _envelope(pull.repo, event.by) | {"action": event.action}
        if event.action == "edited":
            payload["changes"] = {"body": {"from": event.old_body}}
        if shapes.kind_of(comment) == "issue":
            return [("issue_comment", payload | {"comment": note, "issue": shapes.issue(pull)})]
        payload["pull_request"] = shapes.listed_pull(pull, pull.head)
        if not comment.review_state:
            return [("pull_request_review_comment", payload | {"comment": note})]
        action = {"created": "submitted", "edited": "edited", "deleted": "dismissed"}[event.action]
        review = note | {"state": comment.review_state.lower()}
        return [("pull_request_review", payload | {"action": action, "review": review})]

    async def for_branch(self, event: BranchEvent) -> Payloads:
        repo, commits = event.repo, await event.commits()
        created, deleted = event.before == NO_COMMIT, event.after == NO_COMMIT
        shown = [await _commit(repo, commit) for commit in commits[-COMMITS_SHOWN:]]
        payload = _envelope(repo, event.by) | {
            "ref": f"refs/heads/{event.branch}",
            "before": event.before,
            "after": event.after,
            "created": created,
            "deleted": deleted,
            "forced": not (created or deleted or any(event.before in commit.parents for commit in commits)),
            "commits": shown,
            "head_commit": shown[-1] if shown else None,
            "pusher": {"name": event.by, "email": email_of(event.by)},
        }
        return [("push", payload)]


def _envelope(repo: Repo, by: str) -> Json:
    return {"repository": shapes.repository(repo, repo.name), "sender": shapes.user(repo, by)}


def _actions(event: PullEvent) -> list[Json]:
    match event.action:
        case "opened" | "closed" | "reopened":
            return [{"action": event.action}]
        case "merged":
            return [{"action": "closed"}]
        case "pushed":
            return [{"action": "synchronize", "before": event.before, "after": event.after}]
        case "labeled" | "unlabeled":
            return [{"action": event.action, "label": shapes.label(event.pull.repo, name)} for name in event.labels]
        case "retargeted":
            old = {"ref": {"from": event.before}, "sha": {"from": event.pull.repo.branches.get(event.before)}}
            return [{"action": "edited", "changes": {"base": old}}]
        case "edited":
            changes = {name: {"from": old} for name, (old, _) in event.edits.items() if name != "draft"}
            actions: list[Json] = [{"action": "edited", "changes": changes}] if changes else []
            if "draft" in event.edits:
                actions.append({"action": "converted_to_draft" if event.pull.draft else "ready_for_review"})
            return actions
        case _:
            return []


async def _commit(repo: Repo, commit: Commit) -> Json:
    return {
        "id": commit.sha,
        "tree_id": commit.tree,
        "message": commit.message.rstrip("\n"),
        "timestamp": utc_time(commit.committer.at),
        "author": {"name": commit.author.name, "email": commit.author.email},
        **await repo.storage.changed_paths(commit.sha),
    }
