"""Gitee's REST objects."""

from bot.playground.changes import email_of
from bot.playground.comment import Comment
from bot.playground.dialects.v5 import comment_type
from bot.playground.dialects.wire import Json, beijing_time, number_for
from bot.playground.events import PullEvent
from bot.playground.pull import Pull
from bot.playground.repo import Repo
from bot.playground.storage import Commit

GATES = ("assignees", "testers")


def account(web_url: str, login: str) -> Json:
    return {
        "id": number_for(login),
        "login": login,
        "name": f"{login} (nickname)",
        "url": f"{web_url}/api/v5/users/{login}",
        "html_url": f"{web_url}/{login}",
        "type": "User",
    }


def user(repo: Repo, login: str) -> Json | None:
    if login in repo.forge.deleted_users:
        return None
    return account(repo.forge.web_url, login) | {"id": number_for(repo.forge.get_account_name(login))}


def repository(repo: Repo, full_name: str) -> Json:
    web_url, owner = repo.forge.web_url, full_name.partition("/")[0]
    fork = full_name != repo.name
    return {
        "id": number_for(full_name),
        "full_name": full_name,
        "human_name": f"{owner}/{repo.display_name}",
        "path": repo.slug,
        "name": repo.display_name,
        "namespace": {"id": number_for(owner), "type": "personal" if fork else "group", "name": owner, "path": owner},
        "owner": user(repo, owner_login(repo, full_name)),
        "description": "",
        "private": repo.private,
        "public": not repo.private,
        "internal": False,
        "fork": fork,
        "url": f"{repo.forge.api_url}/repos/{full_name}",
        "html_url": f"{web_url}/{full_name}.git",
    }


def owner_login(repo: Repo, full_name: str) -> str:
    """A person, even where the repository is an organisation's."""
    return "admin" if full_name == repo.name else full_name.partition("/")[0]


def label(repo: Repo, name: str) -> Json:
    return {"id": number_for(name), "name": name, "color": repo.label_colors.get(name, "00B5AD")}


def labels(pull: Pull) -> list[Json]:
    return [label(pull.repo, name) for name in sorted(pull.labels)]


def pull_url(pull: Pull) -> str:
    return f"{pull.repo.web_url}/pulls/{pull.number}"


def pull_basics(pull: Pull, conflicts: bool) -> Json:
    """The keys that REST and webhooks have in common."""
    return {
        "id": pull.id,
        "number": pull.number,
        "state": pull.state,
        "title": pull.title,
        "body": pull.body,
        "html_url": pull_url(pull),
        "labels": labels(pull),
        "milestone": None,
        "mergeable": not conflicts,
        "created_at": beijing_time(pull.created_at),
        "updated_at": beijing_time(pull.updated_at),
        "closed_at": None if pull.merged else beijing_time(pull.closed_at),
        "merged_at": beijing_time(pull.merged_at),
    }


def _end(repo: Repo, full_name: str, branch: str, sha: str) -> Json:
    owner = user(repo, owner_login(repo, full_name))
    return {"label": branch, "ref": branch, "sha": sha, "user": owner, "repo": repository(repo, full_name)}


def _gate_people(pull: Pull, name: str) -> list[Json]:
    gate = pull.gate(name)
    return [account(pull.forge.web_url, login) | {"accept": login in gate.passed} for login in sorted(gate.people)]


def full_pull(pull: Pull, conflicts: bool) -> Json:
    repo = pull.repo
    head = _end(repo, pull.source_name, pull.branch, pull.shown_head)
    return pull_basics(pull, conflicts) | {
        "url": f"{repo.forge.api_url}/repos/{repo.name}/pulls/{pull.number}",
        # Wrong on the real forge too.
        "comments_url": f"{repo.forge.api_url}/repos/{repo.name}/{pull.number}/comments",
        "user": user(repo, pull.author),
        "head": head | {"user": None, "repo": None} if pull.fork_deleted else head,
        "base": _end(repo, repo.name, pull.target, pull.base),
        "draft": pull.draft,
        "locked": False,
        "can_merge_check": all(pull.has_passed(name) for name in GATES),
        **{name: _gate_people(pull, name) for name in GATES},
        **{f"{name}_number": pull.passes_needed(name) for name in GATES},
    }


def comment_basics(comment: Comment) -> Json:
    return {
        "id": comment.id,
        "body": comment.body,
        "html_url": f"{pull_url(comment.pull)}#note_{comment.id}",
        "created_at": beijing_time(comment.created_at),
        "updated_at": beijing_time(comment.updated_at),
    }


def full_comment(comment: Comment) -> Json:
    repo = comment.pull.repo
    position, commit = (1, comment.head) if comment.on_line else (None, None)
    return comment_basics(comment) | {
        "url": f"{repo.forge.api_url}/repos/{repo.name}/pulls/comments/{comment.id}",
        "user": user(repo, comment.author),
        "comment_type": comment_type(comment),
        "in_reply_to_id": comment.parent.id if comment.parent else None,
        "path": "README.md" if comment.on_line else None,
        "position": position,
        "original_position": position,
        "commit_id": commit,
        "original_commit_id": commit,
    }


def render_commit(repo: Repo, commit: Commit) -> Json:
    """The top-level `author` and `committer` are null for an address that no account has."""
    people = {"author": commit.author, "committer": commit.committer}
    details = {
        role: {"name": each.name, "email": each.email, "date": beijing_time(each.at)} for role, each in people.items()
    }
    logins = {
        role: each.name if each.email == email_of(each.name) else repo.forge.logins_by_email.get(each.email)
        for role, each in people.items()
    }
    accounts = {role: user(repo, login) if login else None for role, login in logins.items()}
    return {"sha": commit.sha, "commit": details | {"message": commit.message}, **accounts}


def log_entries(event: PullEvent) -> list[Json]:
    """Only kinds that are known or likely. A push names no commit, and a new target branch leaves no entry."""
    words = {
        "labeled": ("add_label", f"添加了标签 {' '.join(event.labels)}"),
        "unlabeled": ("remove_label", f"删除了标签 {' '.join(event.labels)}"),
        "pushed": ("force_push_code", "强制推送了代码") if event.forced else ("push_code", "推送了代码"),
        "closed": ("closed_pr", "关闭了 Pull Request"),
        "reopened": ("reopened_pr", "重新打开了 Pull Request"),
        "merged": ("merged_pr", "合并了 Pull Request"),
    }
    if event.action not in words:
        return []
    action_type, content = words[event.action]
    entry = {"id": event.id, "icon": "fa-code-fork icon", "user": user(event.pull.repo, event.by)}
    return [entry | {"action_type": action_type, "content": content, "created_at": beijing_time(event.at)}]
