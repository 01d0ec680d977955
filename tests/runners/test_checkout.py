"""A job's checkout is what a clone would be, and a runner downloads only the objects that it lacks."""

import os
import random
import time
from dataclasses import replace

import pytest

from bot.testing.shelf import IN_USE_SECONDS, Shelf
from runners.agent import object_cache
from runners.agent.seat import Seat
from runners.report import RunState
from tests.support.fake_runner import FakeRunner
from tests.support.lab import PASSING, Repository, blames, text
from tests.support.npu_host import needs_bubblewrap

GIT_TEST = """
    import os, subprocess
    def git(*words):
        return subprocess.check_output(["git", *words], text=True).strip()
    def test_git():
        assert git("rev-parse", "--show-toplevel") == os.getcwd()
        assert git("status", "--porcelain", "--untracked-files=no") == ""
        assert git("-C", "plugin", "rev-parse", "HEAD") == git("ls-files", "-s", "plugin").split()[1] == {pin!r}
        assert git("submodule", "status").startswith({pin!r})
        assert git("rev-parse", "HEAD^", "origin/v2/x", "v2/x", "origin/HEAD").split() == [{base!r}] * 4
        assert git("rev-list", "--all", "--count") == "2"
        git("fsck", "--strict")
        objects = git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
        assert len(objects) == len(git("rev-list", "--objects", "--all").splitlines())
        assert {secret_blob!r} not in objects
        assert "password" not in open(".git/config").read()
"""


@needs_bubblewrap
async def test_git_works_in_a_job_and_shows_only_its_commit_and_base(lab):
    plugin = Repository(lab.served / "plugin.git")
    pin = plugin.commit({"version": "2"}, plugin.commit({"version": "1"}), "refs/heads/main")
    plugin.git("update-server-info")
    lab.target({"history.txt": "deleted before the base"})
    modules = '[submodule "a name"]\npath = plugin\nurl = ../plugin.git\n'
    lab.target({"history.txt": None, ".gitmodules": modules, "plugin": ("160000", pin), "test_a.py": PASSING})
    await lab.cpu_runner(sandbox="bubblewrap")
    other = lab.candidate({"secret.txt": "another PR's content"}, subject="pr-2")
    await lab.report(await lab.service.start(other, in_queue=False))

    secret_blob = lab.repository.git("rev-parse", f"{other.commit}:secret.txt")
    rules = {
        "checks": {"diff": 'test "$(git diff --name-only origin/v2/x...HEAD)" = test_git.py'},
        "build": {"command": "git -C plugin rev-parse HEAD > pin.txt", "inputs": ["plugin"], "outputs": ["*.txt"]},
    }
    source = GIT_TEST.format(pin=pin, base=lab.base, secret_blob=secret_blob)
    candidate = lab.candidate({"test_git.py": source}, branch="v2/x", **rules)
    report = await lab.report(await lab.service.start(candidate, in_queue=False))
    assert (report.state, report.causes, len(report.commands)) == (RunState.PASSED, (), 2), text(report)


async def test_breaking_change_is_not_excused_by_a_test_that_needs_git(lab):
    await lab.cpu_runner()
    source = """
        import kit, subprocess
        def test_size():
            subprocess.run(["git", "rev-parse", "--show-toplevel"], check=True)
            assert kit.size() == 1
    """
    lab.target({"kit.py": "def size(): return 1\n", "test_kit.py": source, "test_other.py": PASSING})
    assert blames(await lab.run({"kit.py": "def size(): return 2\n"})) == {"test_kit.py::test_size": "pr"}


async def test_attributes_apply_and_no_filter_runs(lab, tmp_path):
    (tmp_path / ".gitconfig").write_text('[filter "upper"]\nsmudge = tr a-z A-Z\n')
    await lab.cpu_runner(env={"HOME": str(tmp_path)})
    files = {
        ".gitattributes": "*.http text eol=crlf\n*.id ident\n*.txt filter=upper export-ignore\n",
        "wide/.gitattributes": "*.txt working-tree-encoding=UTF-16LE\n",
        "a.http": "GET /\n\n",
        "a.id": "$Id$",
        "a.txt": "plain",
        "wide/a.txt": "a",
        "run.sh": ("100755", ""),
        "test_it.py": """
            import os
            def test_it():
                read = lambda path: open(path, "rb").read()
                assert read("a.http") == b"GET /\\r\\n\\r\\n"
                assert (read("a.txt"), read("wide/a.txt")) == (b"plain", b"a\\0")
                assert read("a.id").startswith(b"$Id: ") and os.access("run.sh", os.X_OK)
        """,
    }
    report = await lab.run(files)
    assert report.state is RunState.PASSED, text(report)


def create_random_text(seed, line_count=20_000):
    generator = random.Random(seed)
    return "".join(f"{generator.random()}\n" for _ in range(line_count))


async def test_pack_for_a_runner_that_holds_the_base_has_only_the_difference(lab):
    data = create_random_text(0)
    lab.target({"data.txt": data, "test_a.py": PASSING})
    await lab.start({"data.txt": f"one more line\n{data}"})
    runner = FakeRunner(lab, 1)
    (job,) = await runner.jobs()

    async def get_pack_size(held_commits):
        path = f"/attempts/{job['attempt']}/layers/0/pack"
        return len((await runner.call("POST", path, json={"held_commits": held_commits}))[1])

    assert await get_pack_size(["0" * 40, lab.base]) < 1000 < 100_000 < await get_pack_size([])
    assert not list((lab.folder / "data/tests/sources").iterdir())


async def test_runner_downloads_a_moved_base_as_a_difference_and_replaces_a_damaged_cache(lab):
    await lab.cpu_runner()
    lab.target({"data.txt": create_random_text(0)})

    async def run_and_list_packs():
        lab.target({"counter.txt": lab.base})
        assert (await lab.run({"test_a.py": PASSING})).state is RunState.PASSED
        await lab.service.forget("pr-1")
        return sorted(lab.folder.glob("cpu-1/work/*/archives/*.git/objects/pack/*.pack"), key=os.path.getsize)

    await run_and_list_packs()
    lab.target({"requirements.txt": "no pass is reused"})
    small, large = await run_and_list_packs()
    assert small.stat().st_size < 2000 < 100_000 < large.stat().st_size

    large.unlink()
    large.write_text("damaged")
    lab.target({"requirements.txt": "nor now"})
    assert len(await run_and_list_packs()) == 1


async def test_cache_is_compacted_to_the_recently_used_commits(tmp_path, monkeypatch):
    monkeypatch.setattr(object_cache, "MAX_HELD_COMMITS", 2)
    monkeypatch.setattr(object_cache, "MAX_PACK_COUNT", 3)
    origin, requests = Repository(tmp_path / "origin.git"), []
    commits = [origin.commit({"file": str(index)}, ref=f"refs/heads/{index}") for index in range(4)]
    cache = object_cache.ObjectCache(Seat(tmp_path, None), tmp_path / "cache.git")
    for index, commit in enumerate([*commits, commits[2], commits[0]]):

        async def download_pack(held_commits, path, commit=commit):
            requests.append(commit)
            name = origin.git("pack-objects", "--revs", tmp_path / "pack", stdin=commit.encode())
            (tmp_path / f"pack-{name}.pack").rename(path)

        job = Repository(tmp_path / f"job-{index}.git")
        await cache.export([commit], job.folder, download_pack)
        assert job.git("show", f"{commit}:file") == str(commits.index(commit))
    assert requests == [*commits, commits[0]]


def write_tree(repository, *entries):
    """Git's own commands refuse to write these trees."""
    content = b"".join(f"{mode} {name}\0".encode() + bytes.fromhex(object_id) for mode, name, object_id in entries)
    return repository.git("hash-object", "-t", "tree", "--literally", "-w", "--stdin", stdin=content)


@pytest.mark.parametrize("name", [".git", ".GIT", "..", "link"])
async def test_tree_that_would_write_outside_the_work_tree_fails_as_the_prs_fault(lab, tmp_path, name):
    await lab.cpu_runner()
    git, candidate = lab.repository.git, lab.candidate({"test_a.py": PASSING})
    blob = git("rev-parse", f"{candidate.commit}:test_a.py")
    link = git("hash-object", "-w", "--stdin", stdin=str(tmp_path).encode())
    directory = write_tree(lab.repository, ("100644", "planted", blob))
    tree = write_tree(
        lab.repository, ("120000", "link", link), ("40000", name, directory), ("100644", "test_a.py", blob)
    )
    candidate = replace(candidate, tree=tree, commit=git("commit-tree", tree, "-p", lab.base, "-m", "crafted"))
    report = await lab.report(await lab.service.start(candidate, in_queue=False))
    assert [cause.problem for cause in report.causes] == ["source"], text(report)
    assert not list(tmp_path.rglob("planted"))


def test_least_recently_used_files_are_evicted_down_to_the_size_limit(tmp_path):
    shelf = Shelf(tmp_path, lambda: 3000)
    (mirror := shelf.submodules / "a.git").mkdir()
    oldest_first = [mirror, shelf.products / "a1", shelf.sources / "lfs", shelf.products / "a2", shelf.products / "a3"]
    for age, path in enumerate(reversed(oldest_first)):
        (path / "pack" if path is mirror else path).write_bytes(bytes(1000))
        os.utime(path, (time.time() - 2 * age * IN_USE_SECONDS,) * 2)
    shelf.enforce_size_limit()
    assert [path.exists() for path in oldest_first] == [False, False, True, True, True]
    Shelf(tmp_path, lambda: 1).sweep([])
    assert [path for path in oldest_first if path.exists()] == oldest_first[-1:], "it may be in use"
