"""A run's output is as private as the most private of its inputs."""

import pytest

from bot.playground.changes import Submodule
from bot.reconcile.policies import get_scope
from bot.safety.escapes import report_escape
from bot.store.merges import Merges
from runners.settings import TestSettings
from tests.support.pages import VIEWER_TOKEN, data, get, served, set_public, with_tokens
from tests.support.world import ON_CPU, REPO, rules_file, until

MARKER = "classified"
KIT = {
    "algorithm.py": f"def scale(value):\n    assert value > 0, '{MARKER} message'  # {MARKER} source\n",
    f"tests/test_{MARKER}.py": f"""from src.ops.add import add


def test_{MARKER}_sum():
    print("{MARKER} output")
    assert add(2, 2) == 4
""",
}
CALLER = """import pytest

from src.ops.add import add
from {package}.algorithm import scale


@pytest.mark.parametrize("source", [open("{path}/algorithm.py").read()])
def test_scale(source):
    scale(add(1, 2))
"""
BROKEN = {"src/ops/add.py": "def add(a, b):\n    return a - b\n"}
TESTS = ON_CPU | {"files": ["**/test_*.py"]}


async def pin_submodule(world, name, path, files, *, is_private):
    repo = await world.forge.create_repo(f"Ascend/{name}", files)
    repo.private = is_private
    return {
        ".gitmodules": f'[submodule "{name}"]\npath = {path}\nurl = ../{name}.git\n',
        path: Submodule(await repo.tip()),
    }


async def fail_in_submodule(world, *, is_private=True, is_nested=False, is_parent_public=True):
    with_tokens(world)
    files, path = await pin_submodule(world, "kit", "kit", KIT, is_private=is_private), "kit"
    if is_nested:
        files, path = await pin_submodule(world, "outer", "outer", files, is_private=False), "outer/kit"
    await world.create(
        files | {"tests/test_scale.py": CALLER.format(package=path.replace("/", "."), path=path)}, tests=TESTS
    )
    world.repo.private = not is_parent_public
    await world.start_bot()
    await set_public(world, is_parent_public)
    await world.start_runner()
    pr = await world.open_pr(BROKEN)
    await pr.comment("compile", by="mei")
    await pr.reaches("ci-pipeline-failed")
    return pr


async def list_pages(world, pr):
    """Return the pages that the public may open, and those with the run's output."""
    base = f"/r/{world.kind}/{REPO.lower()}"
    report = (await data(world, f"{base}/pulls/{pr.number}"))["tests"]
    run, logs, log = f"{base}/runs/{report['run_id']}", f"/logs/{report['secret']}/", report["causes"][0]["log"]
    shared = ["/pool", "/queue", "/inbox/mei", f"{base}/pulls", f"{base}/pulls/{pr.number}"]
    shared += [*(f"{path}.json" for path in shared), "/", "/metrics", f"{base}/merges.jsonl"]
    output = [run, f"{run}.json", f"{run}/logs/{log}", f"{run}/logs/{log}.json", logs, f"{logs}junit.xml"]
    return shared, [*output, f"{logs}{log}.log"]


@pytest.mark.parametrize("is_nested", [False, True], ids=["direct", "nested"])
async def test_private_submodule_appears_in_nothing_that_the_public_can_read(world, is_nested):
    pr = await fail_in_submodule(world, is_nested=is_nested)
    await pr.comment("get-log", by="mei")
    assert "The test output is withheld" in pr.status
    assert "`tests/test_scale.py`" in pr.status
    shared, output = await list_pages(world, pr)
    await pr.merge_by_hand()
    assert MARKER not in "".join(comment.body for comment in pr.bot_comments)
    for path in (*shared, *output):
        status, text = await get(world, path, None)
        assert (status, MARKER in text) == (200 if path in shared else 404, False), path
    for path in (*output, shared[-1]):
        status, text = await get(world, path, VIEWER_TOKEN)
        assert (status, MARKER in text) == (200, True), path


async def test_private_test_names_appear_in_no_statistics_and_no_review_of_the_rules(gitcode):
    pr = await fail_in_submodule(gitcode)
    await pr.push({"src/ops/add.py": "def add(a, b):\n    return b + a\n"})
    await pr.reaches("ci-pipeline-passed")
    assert MARKER in (await get(gitcode, "/pool.json"))[1]
    assert MARKER not in (await get(gitcode, "/pool.json", None))[1] + pr.status

    edit = await gitcode.open_pr(rules_file(tests=ON_CPU | {"files": ["tests/test_*.py"]}))
    assert "1 test file(s) will no longer run" in edit.status
    assert MARKER not in edit.status


async def test_notice_of_a_broken_merge_withholds_the_output(gitcode):
    # The submodule's test arrives on the branch during the merge call, so it first runs on what landed.
    await gitcode.begin({"tests/test_add.py": "def test_nothing():\n    assert True\n"}, tests=TESTS)
    await set_public(gitcode)
    await gitcode.start_runner()
    files = await pin_submodule(gitcode, "kit", "kit", KIT, is_private=True)
    pr = await gitcode.open_pr(BROKEN)
    pr.before_merge = lambda: gitcode.repo.raw.commit(files)
    await pr.review()
    await until(lambda: any("dukou resume" in comment.body for comment in pr.bot_comments))
    comments = "".join(comment.body for comment in pr.bot_comments)
    assert "The test output is withheld" in comments
    assert MARKER not in comments


async def test_notice_of_a_regression_names_only_the_submodule(gitcode):
    files = await pin_submodule(gitcode, "kit", "kit", KIT, is_private=True)
    await gitcode.begin(files, tests=TESTS)
    await set_public(gitcode)
    await gitcode.start_runner()
    pr = await gitcode.open_pr({"src/ops/add.py": "def add(a, b):\n    return b + a\n"})
    await pr.review()
    await pr.lands()
    repo = served(gitcode)
    merge = await Merges(repo.bot.redis, repo.id).get(pr.number)
    scope = await get_scope(repo, "master", merge.commit, TestSettings(**TESTS))
    broken = {f"kit/tests/test_{MARKER}.py": frozenset({f"test_{MARKER}_sum"})}
    await report_escape(repo, scope, merge.onto, merge.commit, broken, merge.evidence.run)
    await gitcode.settle()
    assert "- `kit`" in pr.bot_comments[-1].body
    assert MARKER not in pr.bot_comments[-1].body


async def test_public_submodule_hides_nothing(gitcode):
    pr = await fail_in_submodule(gitcode, is_private=False)
    assert f"{MARKER} message" in pr.status
    for path in (await list_pages(gitcode, pr))[1]:
        assert (await get(gitcode, path, None))[0] == 200, path


async def test_comments_of_a_private_repository_show_the_failure(gitcode):
    pr = await fail_in_submodule(gitcode, is_parent_public=False)
    assert f"{MARKER} message" in pr.status


@pytest.mark.parametrize("event", ["webhook", "poll"])
async def test_repository_made_private_closes_its_pages_at_the_next_event(world, event):
    await world.begin()
    await set_public(world)
    pr = await world.open_pr()
    page = f"/r/{world.kind}/{REPO.lower()}/pulls/{pr.number}"
    await world.poll()
    world.forge.calls.clear()
    await world.poll()
    assert ((await get(world, page, None))[0], len(world.forge.calls)) == (200, 1)

    world.repo.private = True
    await (world.poll() if event == "poll" else pr.comment("A remark.", by="kai"))
    assert (await get(world, page, None))[0] == 404
