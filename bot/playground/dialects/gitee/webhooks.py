"""Gitee's webhooks. The signature covers a timestamp and not the body, and the body repeats the credential."""

import base64
import hmac
from dataclasses import asdict

from bot.playground.changes import Person, email_of
from bot.playground.dialects.gitee import shapes
from bot.playground.dialects.webhooks import Payloads, Webhooks
from bot.playground.dialects.wire import Json, beijing_time, encode, number_for
from bot.playground.events import NO_COMMIT, BranchEvent, CommentEvent, PullEvent
from bot.playground.hooks import Delivery, Hook
from bot.playground.pull import Pull
from bot.playground.repo import Repo
from bot.playground.storage import Commit

HOOK_NAMES = {"Merge Request Hook": "merge_request_hooks", "Note Hook": "note_hooks", "Push Hook": "push_hooks"}
ACTIONS = {
    "opened": ("open", "open"),
    "pushed": ("update", "source_branch_changed"),
    "retargeted": ("update", "target_branch_changed"),
    "labeled": ("update", "update_label"),
    "unlabeled": ("update", "update_label"),
    "linked": ("update", "update_link_issue"),
    "edited": ("update", None),
    "closed": ("close", None),
    "reopened": ("reopen", None),
    "merged": ("merge", "merge"),
}
COMMITS_SHOWN = 10


def signature(secret: str, timestamp: str) -> str:
    return base64.b64encode(hmac.digest(secret.encode(), f"{timestamp}\n{secret}".encode(), "sha256")).decode()


class GiteeWebhooks(Webhooks):
    def seal(self, hook: Hook, name: str, payload: Json) -> Delivery:
        # Not moved by `advance`, or the receiver would refuse every later hook as coming from the future.
        timestamp = str(int(self.forge.clock() * 1000))
        password, sign = (hook.secret, "") if hook.mode == "password" else ("", signature(hook.secret, timestamp))
        credentials = {"password": password, "sign": sign, "timestamp": timestamp}
        payload = payload | credentials | {"hook_id": hook.id, "hook_name": HOOK_NAMES[name]}
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "git-oschina-hook",
            "X-Gitee-Event": name,
            "X-Git-Oschina-Event": name,
            "X-Gitee-Token": password or sign,
            "X-Gitee-Timestamp": timestamp,
            "X-Gitee-Ping": "false",
        }
        return Delivery(hook, name, payload, headers, encode(payload))

    async def for_pull(self, event: PullEvent) -> Payloads:
        if event.action not in ACTIONS:
            return []
        (action, action_desc), pull = ACTIONS[event.action], event.pull
        request = await _pull_request(pull, event.by)
        repeated = ("number", "title", "body", "state", "languages", "merge_status", "merge_commit_sha", "updated_by")
        payload = _envelope(pull.repo, event.by) | {
            "action": action,
            "action_desc": action_desc,
            "pull_request": request,
            **{key: request[key] for key in repeated},
            "iid": pull.number,
            "url": request["html_url"],
            "author": request["user"],
            "target_user": None,
            "source_branch": pull.branch,
            "target_branch": pull.target,
            "source_repo": dict.fromkeys(("project", "repository"), request["head"]["repo"]),
            "target_repo": dict.fromkeys(("project", "repository"), request["base"]["repo"]),
        }
        return [("Merge Request Hook", payload)]

    async def for_comment(self, event: CommentEvent) -> Payloads:
        comment, pull = event.comment, event.comment.pull
        note = shapes.comment_basics(comment) | {"user": _user(pull.repo, comment.author)}
        if comment.on_line:
            note |= {"position": "1", "commit_id": comment.head}
        request = await _pull_request(pull, event.by)
        # The real one sometimes has them, so nothing may count on that.
        del request["labels"]
        payload = _envelope(pull.repo, event.by) | {
            "action": "comment" if event.action == "created" else event.action,
            "comment": note,
            "note": comment.body,
            "author": note["user"],
            "url": note["html_url"],
            "noteable_type": "PullRequest",
            "noteable_id": pull.id,
            "per_iid": f"!{pull.number}",
            "title": pull.title,
            "pull_request": request,
            "issue": None,
            "short_commit_id": None,
        }
        return [("Note Hook", payload)]

    async def for_branch(self, event: BranchEvent) -> Payloads:
        repo, commits, deleted = event.repo, await event.commits(), event.after == NO_COMMIT
        pusher = _pusher(repo, event.by)
        payload = _envelope(repo, event.by) | {
            "ref": f"refs/heads/{event.branch}",
            "before": event.before,
            "after": event.after,
            "created": event.before == NO_COMMIT,
            "deleted": deleted,
            "compare": f"{repo.web_url}/compare/{event.before}...{event.after}",
            "commits": [await _commit(repo, commit) for commit in commits[-COMMITS_SHOWN:]] or None,
            "head_commit": None if deleted else await _commit(repo, await repo.storage.commit(event.after)),
            "total_commits_count": None if deleted else len(commits),
            "commits_more_than_ten": len(commits) > COMMITS_SHOWN,
            "pusher": pusher,
            "user": pusher,
            "user_id": pusher["id"],
            "user_name": pusher["name"],
        }
        return [("Push Hook", payload)]


def _pusher(repo: Repo, login: str) -> Json:
    names = {"name": f"{login} (nickname)", "username": login, "user_name": login}
    return names | {"id": number_for(login), "email": email_of(login), "url": f"{repo.forge.web_url}/{login}"}


def _user(repo: Repo, login: str) -> Json | None:
    shown = shapes.user(repo, login)
    return shown and shown | _pusher(repo, login) | {"remark": None, "site_admin": False}


def _project(repo: Repo, full_name: str) -> Json:
    url, owner = f"{repo.forge.web_url}/{full_name}", full_name.partition("/")[0]
    return {
        "id": number_for(full_name),
        "namespace": owner,
        "path": repo.slug,
        "path_with_namespace": full_name,
        "full_name": full_name,
        "name": repo.display_name,
        "name_with_namespace": f"{owner}/{repo.display_name}",
        "owner": _user(repo, shapes.owner_login(repo, full_name)),
        "default_branch": repo.default_branch,
        "private": repo.private,
        "fork": full_name != repo.name,
        "url": url,
        "html_url": url,
        "clone_url": f"{url}.git",
        "git_http_url": f"{url}.git",
    }


def _envelope(repo: Repo, by: str) -> Json:
    project = _project(repo, repo.name)
    return {"sender": _user(repo, by), "project": project, "repository": project, "enterprise": None, "push_data": None}


def _end(repo: Repo, full_name: str, branch: str, sha: str) -> Json:
    project = _project(repo, full_name)
    label = f"{project['namespace']} (nickname):{branch}"
    return {"label": label, "ref": branch, "sha": sha, "user": project["owner"], "repo": project}


async def _pull_request(pull: Pull, by: str) -> Json:
    repo, size, conflicts = pull.repo, await pull.size(), await pull.conflicts()
    head = _end(repo, pull.source_name, pull.branch, pull.head)
    return shapes.pull_basics(pull, conflicts) | {
        **asdict(size),
        **{name: [_user(repo, login) for login in sorted(pull.gate(name).people)] for name in shapes.GATES},
        "user": _user(repo, pull.author),
        "updated_by": _user(repo, by),
        "head": head | {"user": None, "repo": None} if pull.fork_deleted else head,
        "base": _end(repo, repo.name, pull.target, pull.base),
        "assignee": None,
        "tester": None,
        "need_review": pull.passes_needed("assignees") > 0,
        "need_test": pull.passes_needed("testers") > 0,
        "comments": len(pull.comments),
        "languages": [],
        "merged": pull.merged,
        "merge_status": "can_be_resolve" if conflicts else "can_be_merged",
        "merge_commit_sha": pull.merge_commit,
        "merge_reference_name": f"refs/pull/{pull.number}/MERGE",
    }


def _person(person: Person) -> Json:
    return {"name": person.name, "email": person.email, "time": beijing_time(person.at)}


async def _commit(repo: Repo, commit: Commit) -> Json:
    return {
        "id": commit.sha,
        "tree_id": commit.tree,
        "parent_ids": list(commit.parents),
        "distinct": True,
        "message": commit.message,
        "timestamp": beijing_time(commit.committer.at),
        "url": f"{repo.web_url}/commit/{commit.sha}",
        "author": _person(commit.author),
        "committer": _person(commit.committer),
        **await repo.storage.changed_paths(commit.sha),
    }
