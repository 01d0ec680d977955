"""GitCode's webhooks, which are shaped like GitLab's."""

from uuid import uuid4

from bot.playground.changes import email_of
from bot.playground.dialects.gitcode import shapes
from bot.playground.dialects.webhooks import Payloads, Webhooks, body_signature
from bot.playground.dialects.wire import Json, beijing_time, encode, number_for, utc_time
from bot.playground.events import BranchEvent, CommentEvent, PullEvent
from bot.playground.hooks import Delivery, Hook
from bot.playground.pull import Pull
from bot.playground.repo import Repo
from bot.playground.storage import Commit

# A merge sends more than one hook, and the first is a mere update.
ACTIONS = {"opened": ["open"], "closed": ["close"], "reopened": ["reopen"], "merged": ["update", "merge"]}
UPDATE_REASONS = {"pushed": "source update", "labeled": "update label", "unlabeled": "update label"}
CHANGE_KEYS = {"title": "title", "body": "description", "draft": "work_in_progress"}
COMMITS_SHOWN = 20


class GitCodeWebhooks(Webhooks):
    def seal(self, hook: Hook, name: str, payload: Json) -> Delivery:
        if name == "Push Hook":
            payload = payload | {"hook_id": hook.id, "hook_type": "project"}
        body = encode(payload)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "git-gitcode-hook",
            "X-GitCode-Event": name,
            "X-GitCode-Delivery": payload["uuid"],
        }
        if hook.mode == "password":
            headers["X-GitCode-Token"] = hook.secret
        else:
            headers["X-GitCode-Signature-256"] = body_signature(hook.secret, body)
        return Delivery(hook, name, payload, headers, body)

    async def for_pull(self, event: PullEvent) -> Payloads:
        pull, pushed = event.pull, event.action == "pushed"
        request = await _merge_request(pull)
        payloads = []
        for action in ACTIONS.get(event.action, ["update"]):
            attributes = request | {
                "action": action,
                "act": action,
                "act_desc": "source_branch_changed" if pushed else action,
                "update_reason": UPDATE_REASONS.get(event.action, "mr update") if action == "update" else "",
                "oldrev": event.before if pushed else "",
            }
            payload = _envelope("merge_request", pull.repo, event.by) | {
                "object_attributes": attributes,
                "merge_request": attributes,
                "changes": _changes(event, request),
                "labels": [label | {"title": label["name"]} for label in shapes.labels(pull)],
                "enterprise_labels": [],
                "issues": [],
                "git_commit_no": "",
                "git_branch": "",
                "git_target_branch_commit_no": pull.base,
                "virtual_merge_build": False,
                "uuid": f"{pull.number}_{uuid4()}",
            }
            payloads.append(("Merge Request Hook", payload))
        return payloads

    async def for_comment(self, event: CommentEvent) -> Payloads:
        if event.action == "deleted":
            return []
        comment, pull = event.comment, event.comment.pull
        note = {
            "id": comment.id,
            "discussion_id": shapes.discussion_id(comment),
            "note": comment.body,
            "description": comment.body,
            "author_id": number_for(comment.author),
            "noteable_id": pull.id,
            "noteable_type": "MergeRequest",
            "project_id": number_for(pull.repo.name),
            "system": False,
            "type": "DiffNote" if comment.on_line else None,
            "position": shapes.position(comment),
            "created_at": beijing_time(comment.created_at),
            "updated_at": beijing_time(comment.updated_at),
            "updated_by_id": number_for(event.by) if comment.edits else None,
            "url": f"{shapes.pull_url(pull)}#note_{shapes.discussion_id(comment)}",
        }
        payload = _envelope("note", pull.repo, event.by) | {
            "project_id": number_for(pull.repo.name),
            "object_attributes": note,
            "merge_request": await _merge_request(pull) | {"action": "open"},
            "uuid": str(uuid4()),
        }
        return [("Note Hook", payload)]

    async def for_branch(self, event: BranchEvent) -> Payloads:
        repo, commits = event.repo, await event.commits()
        shown = [_commit(repo, c) | await repo.storage.changed_paths(c.sha) for c in commits[-COMMITS_SHOWN:]]
        payload = {
            "object_kind": "push",
            "event_name": "push",
            "ref": f"refs/heads/{event.branch}",
            "before": event.before,
            "after": event.after,
            "checkout_sha": event.after,
            "git_branch": event.branch,
            "git_commit_no": event.after,
            "message": "",
            "user_id": number_for(event.by),
            "user_name": f"{event.by} (nickname)",
            "user_username": event.by,
            "user_email": "",
            "user_avatar": "",
            "project_id": number_for(repo.name),
            "project": _project(repo, repo.name),
            "repository": _repository(repo, repo.name),
            "commits": shown,
            "total_commits_count": len(commits),
            "push_options": [],
            "manual_build": False,
            "uuid": str(uuid4()),
        }
        return [("Push Hook", payload)]


def _user(login: str) -> Json:
    return {"id": number_for(login), "username": login, "name": f"{login} (nickname)", "email": email_of(login)}


def _repository(repo: Repo, full_name: str) -> Json:
    url = f"{repo.forge.web_url}/{full_name}"
    return {
        "name": repo.display_name,
        "description": "",
        "url": f"{url}.git",
        "git_http_url": f"{url}.git",
        "homepage": url,
        "visibility_level": 0 if repo.private else 20,
    }


def _project(repo: Repo, full_name: str) -> Json:
    return _repository(repo, full_name) | {
        "id": number_for(full_name),
        "path_with_namespace": full_name,
        "namespace": full_name.partition("/")[0],
        "default_branch": repo.default_branch,
        "web_url": f"{repo.forge.web_url}/{full_name}",
    }


def _envelope(kind: str, repo: Repo, by: str) -> Json:
    return {
        "object_kind": kind,
        "event_type": kind,
        "user": _user(by),
        "project": _project(repo, repo.name),
        "repository": _repository(repo, repo.name),
        "produce_random_id": uuid4().hex,
        "manual_build": False,
    }


def _commit(repo: Repo, commit: Commit) -> Json:
    return {
        "id": commit.sha,
        "message": commit.message,
        "timestamp": utc_time(commit.committer.at),
        "url": f"{repo.web_url}/commits/detail/{commit.sha}",
        "author": {"name": commit.author.name, "email": commit.author.email},
    }


async def _merge_request(pull: Pull) -> Json:
    repo, head, base = pull.repo, pull.head, pull.base
    return {
        "id": pull.id,
        "iid": pull.number,
        "state": shapes.engine_state(pull),
        "title": pull.title,
        "description": pull.body,
        "url": shapes.pull_url(pull),
        "author": {} if pull.author in pull.forge.deleted_users else _user(pull.author),
        "author_id": number_for(pull.author),
        "source_branch": pull.branch,
        "target_branch": pull.target,
        "source": None if pull.fork_deleted else _project(repo, pull.source_name),
        "target": _project(repo, repo.name),
        "source_project_id": number_for(pull.source_name),
        "target_project_id": number_for(repo.name),
        "work_in_progress": pull.draft,
        "merge_status": "unchecked",
        "conflict": False,
        "need_review": False,
        "need_test": False,
        "assignee_list": [],
        "reviewer_list": [],
        "created_at": beijing_time(pull.created_at),
        "updated_at": beijing_time(pull.updated_at),
        "last_commit": _commit(repo, await repo.storage.commit(head)),
        "target_branch_commit": _commit(repo, await repo.storage.commit(base)),
    }


def _changes(event: PullEvent, request: Json) -> Json:
    if event.action == "opened":
        listed = ("id", "iid", "state", "title", "description", "source_branch", "target_branch", "author_id")
        return {key: {"current": request[key]} for key in listed}
    if event.action == "retargeted":
        return {"target_branch": {"previous": event.before, "current": event.after}}
    if event.labels:
        return {"labels": {"current": shapes.labels(event.pull)}}
    return {CHANGE_KEYS[name]: {"previous": old, "current": new} for name, (old, new) in event.edits.items()}
