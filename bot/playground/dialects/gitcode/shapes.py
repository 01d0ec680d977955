"""GitCode's REST objects. Absent keys, empty strings for unset times and the three kinds of user id are its own."""

from collections.abc import Mapping

from bot.playground.changes import email_of
from bot.playground.comment import Comment
from bot.playground.dialects.v5 import comment_type
from bot.playground.dialects.wire import Json, beijing_time, hex_for, number_for
from bot.playground.events import PullEvent
from bot.playground.pull import Pull
from bot.playground.repo import Repo

# Access level, name, and `permission`, which overstates.
ROLES = {
    "admin": (50, "Owner", "admin"),
    "maintain": (40, "Maintainer", "admin"),
    "write": (30, "Developer", "write"),
    "report": (20, "Reporter", "write"),
    "read": (10, "Guest", "read"),
}
CHECKS = (
    "conflict",
    "branch_missing",
    "non_ff",
    "mr_state",
    "merged_by_user",
    "work_in_progress",
    "resolve_discussion",
    "ci_state",
    "merge_by_self",
    "approval_reviewers_required",
    "approval_approvers_required",
    "approval_testers_required",
    "all_depend_merge_request_merged",
)


def user(repo: Repo, login: str) -> Json:
    if login in repo.forge.deleted_users:
        return {}
    url = f"{repo.forge.web_url}/{login}"
    return {
        "id": hex_for(repo.forge.get_account_name(login), 24),
        "login": login,
        "name": f"{login} (nickname)",
        "html_url": url,
    }


def member(repo: Repo, login: str) -> Json:
    level, role_name, permission = ROLES[repo.role_of(login)]
    return {
        "id": str(number_for(login)),
        "object_id": hex_for(login, 24),
        "name": login,
        "username": login,
        "login": login,
        "nick_name": f"{login} (nickname)",
        "state": "active",
        "email": email_of(login),
        "web_url": f"{repo.forge.web_url}/{login}",
        "access_level": level,
        "type": "ProjectMember",
        "join_way": "normal",
        "source_name": repo.display_name,
        "role_name": role_name,
        "role_name_cn": role_name,
        "permissions": {"admin": level == 50},
        "permission": permission,
    }


def repository(repo: Repo) -> Json:
    return {
        "id": number_for(repo.name),
        "full_name": repo.name,
        "path": repo.slug,
        "name": repo.display_name,
        "namespace": {"path": repo.owner},
        "default_branch": repo.default_branch,
        "private": repo.private,
        "web_url": repo.web_url,
        "http_url_to_repo": f"{repo.web_url}.git",
    }


def label(repo: Repo, name: str, added_at: float | None = None) -> Json:
    return {
        "id": number_for(name),
        "color": "#" + repo.label_colors.get(name, "009926"),
        "name": name,
        "repository_id": number_for(repo.name),
        "created_at": beijing_time(repo.created_at),
        "updated_at": beijing_time(added_at or repo.created_at),
    }


def labels(pull: Pull) -> list[Json]:
    added = {name: event.at for event in pull.log for name in event.labels}
    return [label(pull.repo, name, added.get(name, pull.created_at)) for name in sorted(pull.labels)]


def pull_url(pull: Pull) -> str:
    return f"{pull.repo.web_url}/merge_requests/{pull.number}"


def engine_state(pull: Pull) -> str:
    return "opened" if pull.state == "open" else pull.state


def _end(repo: Repo, full_name: str, branch: str, sha: str) -> Json:
    project = {
        "path": repo.slug,
        "name": repo.display_name,
        "full_name": full_name,
        "html_url": f"{repo.forge.web_url}/{full_name}.git",
    }
    return {"ref": branch, "label": branch, "sha": sha, "repo": project}


def _pull(pull: Pull, conflicts: bool) -> Json:
    repo = pull.repo
    head = _end(repo, pull.source_name, pull.branch, pull.shown_head) | {"user": user(repo, pull.author)}
    return {
        "id": pull.id,
        "number": pull.number,
        "html_url": pull_url(pull),
        "url": f"{repo.forge.api_url}/repos/{repo.owner}/{repo.display_name}/pulls/{pull.number}",
        "state": pull.state,
        "title": pull.title,
        "body": pull.body,
        "user": user(repo, pull.author),
        "head": {"ref": pull.branch, "label": pull.branch, "sha": ""} if pull.fork_deleted else head,
        "base": _end(repo, repo.name, pull.target, pull.base),
        "labels": labels(pull),
        "assignees_number": 0,
        "assignees": [],
        "testers": [],
        "created_at": beijing_time(pull.created_at),
        "updated_at": beijing_time(pull.updated_at),
        "closed_at": "" if pull.merged else beijing_time(pull.closed_at) or "",
        "merged_at": beijing_time(pull.merged_at) or "",
        "draft": pull.draft,
        "mergeable": not conflicts,
        "can_merge_check": False,
        "prune_branch": False,
        "visibility_reason": "public",
    }


def full_pull(pull: Pull, obstacles: Mapping[str, str], may_merge: bool) -> Json:
    shown = _pull(pull, "conflict" in obstacles)
    for end in (shown["head"], shown["base"]):
        if "repo" in end:
            end["repo"]["namespace"] = {"path": end["repo"]["full_name"].partition("/")[0]}
    return shown | {
        "issue_url": f"{shown['url']}/issues",
        "approval_reviewers": [],
        "close_related_issue": False,
        "mergeable_state": _mergeable_state(pull, obstacles, may_merge),
    }


def _mergeable_state(pull: Pull, obstacles: Mapping[str, str], may_merge: bool) -> Json:
    quirks = pull.forge.quirks
    failed = {**obstacles} if may_merge else {**obstacles, "merged_by_user": "You do not have PUSH permission."}
    return {
        "merge_request_id": pull.id,
        "state": not failed,
        "status_without_user_auth": not obstacles,
        **{f"{check}_passed": check not in failed for check in CHECKS},
        "reason": {f"{check}_passed": reason for check, reason in failed.items()},
        "can_force_merge": False,
        "check_tasks_num": 0,
        "approval_approvers_result": 2,
        "approval_testers_result": 2,
        "merge_request_switch": {
            "review_mode": "approval",
            "merge_method": "merge",
            "only_allow_merge_if_all_discussions_are_resolved": quirks.discussions_must_be_resolved,
            "disable_merge_by_self": not quirks.may_merge_own_pulls,
            "only_allow_merge_if_pipeline_succeeds": False,
            "disable_squash_merge": "squash" not in quirks.allowed_merge_methods,
            "squash_merge_with_no_merge_commit": True,
            "add_notes_after_merged": quirks.comments_after_merge,
            "can_force_merge": False,
            "can_reopen": True,
        },
    }


def _engine_fields(pull: Pull) -> Json:
    return {
        "iid": pull.number,
        "project_id": number_for(pull.repo.name),
        "source_project_id": number_for(pull.source_name),
        "target_branch": pull.target,
        "source_branch": pull.branch,
        "web_url": pull_url(pull),
        "merge_request_type": "MergeRequest",
        "force_remove_source_branch": False,
        "notes": len(pull.comments) + len(pull.log),
        "diff_refs": {"head_sha": pull.shown_head, "start_sha": pull.base},
    }


def listed_pull(pull: Pull, conflicts: bool) -> Json:
    own = {"close_related_issue": 0, "testers_number": 0, "locked": False}
    return _pull(pull, conflicts) | _engine_fields(pull) | own


def created_pull(pull: Pull) -> Json:
    return _engine_fields(pull) | {
        "id": pull.id,
        "number": pull.number,
        "title": pull.title,
        "description": pull.body,
        "state": engine_state(pull),
        "sha": pull.head,
        "author": {"id": number_for(pull.author), "name": pull.author, "username": pull.author},
        "user": {},
        "labels": labels(pull),
        "work_in_progress": pull.draft,
        "merge_status": "unchecked",
        "created_at": beijing_time(pull.created_at),
        "updated_at": beijing_time(pull.updated_at),
    }


def discussion_id(comment: Comment) -> str:
    return hex_for(comment.thread.id)


def _note(comment: Comment) -> Json:
    author = user(comment.pull.repo, comment.author)
    return {
        "id": comment.id,
        "body": comment.body,
        "user": author and author | {"object_id": author["id"]},
        "created_at": beijing_time(comment.created_at),
        "updated_at": beijing_time(comment.updated_at),
    }


def thread(comment: Comment) -> Json:
    shown = _note(comment) | {"discussion_id": discussion_id(comment), "comment_type": comment_type(comment)}
    if comment.on_line:
        shown["resolved"] = comment.resolved_at is not None
        shown["diff_position"] = {"start_new_line": 1, "end_new_line": 1, "position_type": "text"}
        # In the list, resolving a thread looks like editing it.
        shown["updated_at"] = beijing_time(max(comment.updated_at, comment.resolved_at or 0))
    if replies := comment.replies:
        shown["reply"] = [_note(each) for each in replies]
    return shown


def position(comment: Comment) -> Json:
    return {"head_sha": comment.head, "position_type": "text", "new_line": 1} if comment.on_line else {}


def single_comment(comment: Comment) -> Json:
    author = comment.author
    return _note(comment) | {
        "discussion_id": discussion_id(comment),
        "comment_type": "DiffNote" if comment.on_line else None,
        "user": {"id": str(number_for(author)), "object_id": hex_for(author, 24), "login": author, "name": author},
        "is_outdated": comment.on_line and comment.head != comment.pull.head,
        "position": position(comment),
    }


def log_entries(event: PullEvent) -> list[Json]:
    if not (worded := _log_words(event)):
        return []
    (action, content), at = worded, beijing_time(event.at)
    entry = {
        "id": event.id,
        "action": action,
        "action_type": action,
        "content": content,
        "merge_request_id": event.pull.id,
        "discussion_id": hex_for(event.id),
        "project": event.pull.repo.name,
        "user": {"id": hex_for(event.by, 24), "login": event.by, "name": event.by, "state": "active"},
        "created_at": at,
        "updated_at": at,
    }
    return [entry]


def _log_words(event: PullEvent) -> tuple[str, str] | None:
    if event.action == "pushed":
        count = len(event.commits)
        heading = f"added {count} commit{'' if count == 1 else 's'}{', force_push=true' if event.forced else ''}"
        return "commit", "\n".join([heading, "", *(f"{c.sha[:8]} - {c.subject}" for c in event.commits)]).strip()
    if "title" in event.edits:
        return "title", "changed title from **{}** to **{}**".format(*event.edits["title"])
    return {
        "edited": ("description", "changed the description"),
        "retargeted": ("target_branch", f"changed target branch from **{event.before}** to **{event.after}**"),
        "labeled": ("label", f"add label {', '.join(event.labels)}"),
        "unlabeled": ("label", f"delete label {', '.join(event.labels)}"),
        "closed": ("closed", "closed from codehub"),
        "reopened": ("opened", "reopen from codehub"),
        "merged": ("merged", f"merged from codehub, merge_commit_sha: {event.after}"),
        "resolved": ("discussion", "resolved all discussions"),
        "linked": ("add_mr_issue_link", f"Create mr issue link: **Issue {event.after}** #{event.after}"),
    }.get(event.action)
