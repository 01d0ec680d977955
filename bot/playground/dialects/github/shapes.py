"""GitHub's objects, which REST and webhooks share. Most of their many link fields are left out."""

from dataclasses import asdict

from bot.playground.changes import Person
from bot.playground.comment import Comment
from bot.playground.dialects.wire import Json, hex_for, number_for, utc_time
from bot.playground.events import PullEvent
from bot.playground.pull import Pull
from bot.playground.repo import Repo
from bot.playground.storage import Commit


def _ids(number: int) -> Json:
    return {"id": number, "node_id": hex_for(number, 20)}


def account(web_url: str, login: str) -> Json:
    kind = "Bot" if login.endswith("[bot]") else "User"
    return _ids(number_for(login)) | {"login": login, "html_url": f"{web_url}/{login}", "type": kind}


def user(repo: Repo, login: str) -> Json:
    return account(repo.forge.web_url, "ghost" if login in repo.forge.deleted_users else login)


def api_url(repo: Repo) -> str:
    return f"{repo.forge.api_url}/repos/{repo.name}"


def repository(repo: Repo, full_name: str) -> Json:
    url = f"{repo.forge.web_url}/{full_name}"
    return _ids(number_for(full_name)) | {
        "name": repo.slug,
        "full_name": full_name,
        "owner": user(repo, full_name.partition("/")[0]),
        "private": repo.private,
        "fork": full_name != repo.name,
        "archived": False,
        "default_branch": repo.default_branch,
        "url": f"{repo.forge.api_url}/repos/{full_name}",
        "html_url": url,
        "clone_url": f"{url}.git",
    }


def label(repo: Repo, name: str) -> Json:
    color = repo.label_colors.get(name, "ededed")
    return _ids(number_for(name)) | {"name": name, "color": color, "default": False, "description": None}


def labels(pull: Pull) -> list[Json]:
    return [label(pull.repo, name) for name in sorted(pull.labels)]


def pull_url(pull: Pull) -> str:
    return f"{pull.repo.web_url}/pull/{pull.number}"


def state(pull: Pull) -> str:
    return "open" if pull.state == "open" else "closed"


def _association(repo: Repo, login: str) -> str:
    return "COLLABORATOR" if repo.allows(login, "read") else "NONE"


def _issue_basics(pull: Pull) -> Json:
    return _ids(pull.id) | {
        "number": pull.number,
        "state": state(pull),
        "title": pull.title,
        "body": pull.body or None,
        "user": user(pull.repo, pull.author),
        "author_association": _association(pull.repo, pull.author),
        "html_url": pull_url(pull),
        "labels": labels(pull),
        "locked": False,
        "assignee": None,
        "assignees": [],
        "milestone": None,
        "created_at": utc_time(pull.created_at),
        "updated_at": utc_time(pull.updated_at),
        "closed_at": utc_time(pull.closed_at),
    }


def issue(pull: Pull) -> Json:
    url = f"{api_url(pull.repo)}/pulls/{pull.number}"
    return _issue_basics(pull) | {
        "url": f"{api_url(pull.repo)}/issues/{pull.number}",
        "comments": len(comments_of(pull, "issue")),
        "pull_request": {"url": url, "html_url": pull_url(pull), "merged_at": utc_time(pull.merged_at)},
    }


def _end(repo: Repo, full_name: str, branch: str, sha: str) -> Json:
    project = repository(repo, full_name)
    owner = project["owner"]
    return {"label": f"{owner['login']}:{branch}", "ref": branch, "sha": sha, "user": owner, "repo": project}


def listed_pull(pull: Pull, head_sha: str) -> Json:
    repo = pull.repo
    head = _end(repo, pull.source_name, pull.branch, head_sha)
    return _issue_basics(pull) | {
        "url": f"{api_url(repo)}/pulls/{pull.number}",
        "head": head | {"repo": None} if pull.fork_deleted else head,
        "base": _end(repo, repo.name, pull.target, pull.base),
        "draft": pull.draft,
        "merged_at": utc_time(pull.merged_at),
        "merge_commit_sha": pull.merge_commit,
        "requested_reviewers": [],
        "requested_teams": [],
        "auto_merge": None,
        "active_lock_reason": None,
    }


async def full_pull(pull: Pull, head_sha: str) -> Json:
    """As it is before GitHub has worked out whether it can merge."""
    size = await pull.size()
    return listed_pull(pull, head_sha) | {
        **asdict(size),
        "merged": pull.merged,
        "merged_by": user(pull.repo, pull.merged_by) if pull.merged_by else None,
        "mergeable": None,
        "rebaseable": None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
        "comments": len(comments_of(pull, "issue")),
        "review_comments": len(comments_of(pull, "line")),
    }


def kind_of(comment: Comment) -> str:
    return "review" if comment.review_state else "line" if comment.on_line else "issue"


def comments_of(pull: Pull, kind: str) -> list[Comment]:
    return [comment for comment in pull.comments if kind_of(comment) == kind]


def note(comment: Comment) -> Json:
    """An issue comment, a line comment or a review. A review does not show that it was edited."""
    pull, repo = comment.pull, comment.pull.repo
    shown = _ids(comment.id) | {
        "user": user(repo, comment.author),
        "body": comment.body,
        "author_association": _association(repo, comment.author),
        "html_url": f"{pull_url(pull)}#issuecomment-{comment.id}",
    }
    if comment.review_state:
        submitted = utc_time(comment.created_at)
        return shown | {"state": comment.review_state, "commit_id": comment.head, "submitted_at": submitted}
    shown |= {"created_at": utc_time(comment.created_at), "updated_at": utc_time(comment.updated_at)}
    if not comment.on_line:
        return shown | {"url": f"{api_url(repo)}/issues/comments/{comment.id}"}
    return shown | {
        "url": f"{api_url(repo)}/pulls/comments/{comment.id}",
        "path": "README.md",
        "line": 1,
        "commit_id": pull.head,
        "original_commit_id": comment.head,
        **({"in_reply_to_id": comment.parent.id} if comment.parent else {}),
    }


def issue_events(event: PullEvent) -> list[Json]:
    """A plain push leaves none."""
    repo, edits = event.pull.repo, event.edits
    entry = _ids(event.id) | {"actor": user(repo, event.by), "created_at": utc_time(event.at), "commit_id": None}
    details: list[Json] = []
    match event.action:
        case "labeled" | "unlabeled":
            details = [{"event": event.action, "label": label(repo, name)} for name in event.labels]
        case "pushed" if event.forced:
            details = [{"event": "head_ref_force_pushed", "commit_id": event.after}]
        case "merged":
            details = [{"event": "merged", "commit_id": event.after}, {"event": "closed"}]
        case "closed" | "reopened":
            details = [{"event": event.action}]
        case "retargeted":
            details = [{"event": "base_ref_changed"}]
        case "edited" if "title" in edits:
            details = [{"event": "renamed", "rename": dict(zip(("from", "to"), edits["title"], strict=True))}]
    return [entry | detail for detail in details]


def _person(person: Person) -> Json:
    return {"name": person.name, "email": person.email, "date": utc_time(person.at)}


def _committed(commit: Commit) -> Json:
    return {
        "event": "committed",
        "sha": commit.sha,
        "message": commit.message.rstrip("\n"),
        "author": _person(commit.author),
        "committer": _person(commit.committer),
        "tree": {"sha": commit.tree},
        "parents": [{"sha": parent} for parent in commit.parents],
    }


async def timeline(pull: Pull) -> list[Json]:
    """Commits stand at their own dates, which their author chose, and not where they were pushed."""
    commits = await pull.repo.storage.log(f"{pull.base}..{pull.head}")
    dated: list[tuple[float, Json]] = [(commit.committer.at, _committed(commit)) for commit in commits]
    dated += [(event.at, entry) for event in pull.log for entry in issue_events(event)]
    for comment in comments_of(pull, "issue"):
        actor = user(pull.repo, comment.author)
        dated.append((comment.created_at, note(comment) | {"event": "commented", "actor": actor}))
    for review in comments_of(pull, "review"):
        shown = note(review)
        dated.append((review.created_at, shown | {"event": "reviewed", "state": shown["state"].lower()}))
    return [entry for _, entry in sorted(dated, key=lambda pair: pair[0])]
