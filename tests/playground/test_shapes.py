"""The playground's replies and webhooks against recordings of the real forges.

No key may be made up, and none may have another type. Every recorded key of the outer levels must be there, links
aside; deeper objects may be shorter than the real ones. Each exception is named.
"""

import json

import pytest

# Keys that the documentation has and the recordings predate.
NEWER = {
    "gitcode": set(),
    "gitee": {"draft", "comment_type", "in_reply_to_id"},
    "github": {"issue.pull_request.merged_at"},
}


def types_by_path(value, path=""):
    if value is not None:
        yield path, type(value)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (inner_path := f"{path}.{key}".lstrip(".")), None
            yield from types_by_path(inner, inner_path)
    elif isinstance(value, list):
        for item in value:
            yield from types_by_path(item, f"{path}[]" if path else "")


def shape(value):
    found = {}
    for path, kind in types_by_path(value):
        found.setdefault(path, set()).update([kind] if kind else [])
    return found


@pytest.fixture
def compare(shared, kind):
    def compare(ours, *names, depth=1, lacks=""):
        recordings = [json.loads((shared / f"forges/samples/{kind}/{name}.json").read_text()) for name in names]
        real, ours = shape(recordings), shape([ours])

        def shown_in_recordings(path):
            parent = path.rpartition(".")[0] if not path.endswith("[]") else path[:-2]
            return any(other.startswith(f"{parent}.") for other in real) or not parent

        invented = {path for path in ours.keys() - real.keys() if shown_in_recordings(path)}
        assert invented - NEWER[kind] == set()
        assert {path: ours[path] for path in ours if real.get(path) and not ours[path] <= real[path]} == {}
        outer = {path for path in real if path.count(".") < depth and "[]" not in path}
        missing = {path for path in outer - ours.keys() if not path.endswith("_url") and "_links" not in path}
        assert {path for path in missing if path.rpartition(".")[0] not in missing} == set(lacks.split())

    return compare


@pytest.fixture
async def pr(forge, repo, receiver):
    forge.send_hooks_to(receiver.url)
    pr = await repo.open_pr(by="lin", files={"a.py": "a"}, body="Why")
    await pr.add_label("ascend-cla/yes", by="wei")
    await pr.comment("/lgtm", by="wei")
    thread = await pr.comment("Why?", by="wei", on_line=True)
    await pr.comment("Because.", by="lin", reply_to=thread)
    await thread.resolve()
    await pr.review("/approve", by="wei")
    await pr.push({"a.py": "b"})
    await repo.commit({"README.md": "Changed"})
    return pr


@pytest.fixture
def hook(receiver):
    """The first payload received that has these values at its top level."""

    def find(**wanted):
        payloads = (json.loads(body) for _, body in receiver.received)
        return next(payload for payload in payloads if wanted.items() <= payload.items())

    return find


async def test_gitcode_replies(repo, pr, api, compare):
    async def data(*call):
        return (await api(*call)).data

    compare(await data("GET", "pulls/1"), "get_pull_fork_2026", depth=2)
    compare(await data("GET", "pulls"), "list_pulls_2026", lacks="added_lines removed_lines")
    compare(await data("GET", "pulls/1/comments"), "list_pull_comments_2026", depth=2)
    compare(await data("GET", f"pulls/comments/{pr.comments[1].id}"), "get_comment_diff_2026")
    compare(await data("POST", "pulls/1/comments", {"body": "Hello"}), "create_comment_2026")
    compare(await data("POST", "pulls/1/labels", ["lgtm"]), "add_labels_2024", lacks="text_color")
    compare(await data("GET", "pulls/1/operate_logs"), "operate_logs_2026")
    compare(await data("GET", "collaborators"), "list_collaborators_2026")
    await repo.create_branch("revert", start=pr.head)
    created = await data("POST", "pulls", {"title": "Revert", "head": "revert", "base": "master"})
    compare(created, "create_pull_2026", depth=0)
    compare(await data("PUT", "pulls/1/merge", {}), "merge_ok_2026")
    pr.forge.fail_next("PATCH", "pulls/2$", "error_in_200")
    compare(await data("PATCH", "pulls/2", {"state": "closed"}), "error_code_200_close_pull_2024")


async def test_gitcode_webhooks(pr, hook, compare):
    compare(hook(object_kind="merge_request"), "hook_mr_open_2025")
    compare(hook(object_kind="note"), "hook_note_pr_2024", lacks="extend_attributes")
    compare(hook(object_kind="push"), "hook_push_2026")


@pytest.mark.parametrize("kind", ["gitee"])
async def test_gitee_replies(pr, api, compare):
    compare((await api("GET", "/user")).data, "rest_user", depth=0)
    compare((await api("GET", "pulls/1")).data, "rest_pull")
    compare((await api("GET", "pulls")).data[0], "rest_pull")
    compare((await api("GET", "pulls/1/comments")).data, "rest_pull_comments")
    compare((await api("GET", "pulls/1/operate_logs")).data, "rest_pull_operate_logs")


@pytest.mark.parametrize("kind", ["gitee"])
async def test_gitee_webhooks(pr, hook, compare):
    await pr.merge_by_hand()
    compare(hook(action="open"), "hook_pr_open", "hook_pr_open_fork")
    compare(hook(action_desc="update_label"), "hook_pr_update_label")
    compare(hook(action_desc="source_branch_changed"), "hook_pr_source_branch_changed")
    compare(hook(action="merge"), "hook_pr_merge")
    compare(hook(action="comment"), "hook_note_pr")
    compare(hook(hook_name="push_hooks"), "hook_push")


@pytest.mark.parametrize("kind", ["github"])
async def test_github_webhooks(pr, hook, compare):
    compare(hook(action="synchronize"), "hook_pull_request_synchronize", lacks="installation")
    compare(hook(action="submitted"), "hook_pull_request_review_submitted", lacks="installation")
    compare(hook(action="created"), "hook_issue_comment_on_pr")
