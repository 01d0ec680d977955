"""Builds, checks and submodules."""

import io
import json
import subprocess
import tarfile

import pytest

from bot.testing.submodules import resolve
from runners.agent import products
from runners.agent.archives import Unpacker
from runners.agent.errors import BadCode, StaleBuild
from runners.agent.file_monitor import keep_tracked_files
from runners.agent.seat import Seat
from runners.agent.workspaces import Supplies, Workspace
from runners.report import RunState
from tests.support.lab import PASSING, Repository, blames, text
from tests.support.npu_host import needs_compiler

GITLINK = "160000"
PROJECT = {
    "pkg/__init__.py": "from pkg.native import FACTOR\ndef scale(x): return x * FACTOR\n",
    "pkg/old.py": "OLD = 1\n",
    "csrc/native.in": "FACTOR = 2\n",
    "tests/test_scale.py": "import pkg\ndef test_scale(): assert pkg.scale(2) == 4\n" + PASSING,
}


@pytest.fixture
def rules(tmp_path):
    command = f"echo x >> {tmp_path}/builds; mkdir out; cp -r pkg out/; cp csrc/native.in out/pkg/native.py"
    build = {"command": command, "inputs": ["csrc/**"], "outputs": ["out/**"]}
    return {"build": build, "cwd": "tests", "env": {"PYTHONPATH": "{root}/out"}}


def builds(folder):
    return len((folder / "builds").read_text().split())


async def test_case_49_python_is_laid_over_the_targets_build(lab, rules, tmp_path):
    await lab.cpu_runner()
    lab.target(PROJECT)
    faulty = await lab.start({"pkg/__init__.py": "def scale(x): return x\n"}, **rules)
    moved = {
        "pkg/old.py": None,
        "pkg/a/new.py": "NEW = 1\n",
        "tests/test_scale.py": "import pkg.a.new, os\ndef test_it(): assert not os.path.exists('../out/pkg/old.py')\n",
    }
    sound = await lab.run(moved, subject="pr-2", **rules)
    assert sound.state is RunState.PASSED, text(sound)
    assert "laid over it" in text(sound)
    assert blames(await lab.report(faulty)) == {"tests/test_scale.py::test_scale": "pr"}
    assert builds(tmp_path) == 1


async def test_a_prs_own_build_serves_its_later_pushes_and_no_other_pr(lab, rules, tmp_path):
    await lab.cpu_runner()
    lab.target(PROJECT)
    native = {"csrc/native.in": "FACTOR = 1 + 1\n"}
    for subject, more, total in (("pr-1", {}, 1), ("pr-1", {"pkg/old.py": ""}, 1), ("pr-2", {}, 2)):
        report = await lab.run(native | more, subject=subject, **rules)
        assert (report.state, builds(tmp_path)) == (RunState.PASSED, total)
    await lab.service.retry(report.run_id, everything=True, token="rebuild")
    assert ((await lab.report(report.run_id)).state, builds(tmp_path)) == (RunState.PASSED, 3)


async def test_a_failed_build_or_check_spends_no_device_time(lab, rules):
    await lab.cpu_runner()
    lab.target(PROJECT)
    broken = await lab.run({"csrc/native.in": None}, **rules)
    assert (broken.state, broken.rows, broken.unfinished) == (RunState.FAILED, (), 1)
    assert "cannot stat 'csrc/native.in'" in text(broken)

    checks = {"lint": '! xargs grep -n TODO < "$DUKOU_CHANGED_FILES"', "docs": {"command": "false", "paths": "docs"}}
    untidy = await lab.run({"pkg/old.py": "# TODO\n"}, checks=checks)
    assert (blames(untidy), untidy.rows) == ({"lint": "pr"}, ())
    assert "1:# TODO" in text(untidy)
    only_checks = await lab.run({"README.md": "Tidy.\n"}, checks=checks)
    assert (only_checks.state, [line.name for line in only_checks.commands]) == (RunState.PASSED, ["lint"])


async def test_a_target_that_does_not_build_excuses_nothing(lab, rules):
    await lab.cpu_runner()
    lab.target({path: content for path, content in PROJECT.items() if path != "csrc/native.in"})
    report = await lab.run({"csrc/native.in": "FACTOR = 3\n"}, **rules)
    assert (report.state, blames(report)) == (RunState.FAILED, {"tests/test_scale.py::test_scale": "pr"})

    unrelated = await lab.run({"pkg/old.py": "OLD = 2\n"}, subject="pr-2", **rules)
    assert unrelated.state is RunState.FAILED
    assert "The target branch's build fails too. An owner repairs" in text(unrelated)


@pytest.fixture
def pins(lab):
    inner, plugin = Repository(lab.served / "inner.git"), Repository(lab.served / "plugin.git")
    deep = inner.commit({"deep.txt": "deep"}, ref="refs/heads/main")
    nested = {".gitmodules": '[submodule "i"]\npath = inner\nurl = ../inner.git\n', "inner": (GITLINK, deep)}
    found = {"old": plugin.commit(nested | {"version": "1"}, ref="refs/heads/main")}
    found["current"] = plugin.commit({"version": "2"}, found["old"], "refs/heads/main")
    found["next"] = plugin.commit({"version": "3"}, found["current"], "refs/heads/main")
    found["stray"] = plugin.commit({"version": "4"}, found["next"], "refs/merge-requests/1/head")
    found["other"] = plugin.commit({"version": "5"}, found["old"], "refs/heads/other")
    for repository in (inner, plugin):
        repository.git("update-server-info")
    lab.target(
        {".gitmodules": '[submodule "p"]\npath = plugin\nurl = ../plugin.git\n', "plugin": (GITLINK, found["current"])}
    )
    return found


async def notes(lab, files):
    return " ".join(note.render() for note in (await lab.service.preview(lab.candidate(files))).notes)


async def test_case_57_a_pin_that_moves_back_or_off_every_branch_is_pointed_out(lab, pins):
    assert await notes(lab, {"plugin": (GITLINK, pins["next"])}) == ""
    assert "moves **backwards**" in await notes(lab, {"plugin": (GITLINK, pins["old"])})
    assert "**on no branch**" in await notes(lab, {"plugin": (GITLINK, pins["stray"])})
    assert "**lacks commits**" in await notes(lab, {"plugin": (GITLINK, pins["other"])})
    assert "cannot be fetched" in await notes(lab, {"plugin": (GITLINK, "1" * 40)})
    assert "gives no URL" in await notes(lab, {"new": (GITLINK, pins["old"])})


async def test_submodules_come_with_the_code_from_the_targets_urls(lab, pins):
    await lab.cpu_runner()
    files = {
        ".gitmodules": '[submodule "p"]\npath = plugin\nurl = ../elsewhere.git\n',
        ".gitattributes": "* export-ignore\n",
        "plugin": (GITLINK, pins["next"]),
        "link": ("120000", "plugin/inner/deep.txt"),
        "test_it.py": "def test_it(): assert open('plugin/version').read() + open('link').read() == '3deep'\n",
    }
    report = await lab.run(files)
    assert report.state is RunState.PASSED, text(report)
    assert {url.rpartition("/")[2] for url in lab.fetched} == {"plugin.git", "inner.git"}
    assert "has no commit 1111" in text(await lab.run(files | {"plugin": (GITLINK, "1" * 40)}))


async def test_a_bump_is_expanded_into_the_paths_that_changed_inside(lab, pins):
    plugin = Repository(lab.served / "plugin.git")
    tests = {f"test/test_{name}.py": PASSING for name in ("add", "mul", "edited")}
    old = plugin.commit(tests | {"ops/AddKernel.cpp": "1"}, pins["next"], "refs/heads/main")
    changes = {"ops/AddKernel.cpp": "2", "test/test_edited.py": PASSING + "x = 1\n", "README.md": "New"}
    new = plugin.commit(changes, old, "refs/heads/main")
    plugin.git("update-server-info")
    lab.target({"plugin": (GITLINK, old), "test_core.py": PASSING})
    rules = {"map": {"plugin/ops/{op}Kernel.cpp": "plugin/test/{op:words}.py"}, "fallback": ["test_core.py"]}
    await lab.cpu_runner()
    report = await lab.run({"plugin": (GITLINK, new)}, **rules)
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 2)
    assert {line.path: line.reason.why for line in report.files} == {
        "plugin/test/test_edited.py": "edited",
        "plugin/test/test_add.py": "mapped",
    }


@pytest.mark.parametrize("damaged", ["objects/**/*", "HEAD", "refs/heads/main"])
async def test_case_59_a_damaged_mirror_of_a_submodule_is_rebuilt(lab, pins, damaged):
    lab.target({"test_a.py": PASSING})
    await lab.start({"plugin": (GITLINK, pins["next"])})
    for path in (lab.folder / "data/tests/submodules").glob(f"*.git/{damaged}"):
        if path.is_file():
            path.unlink()
            path.write_text("rot")
    await lab.restart_bot()
    assert "moves **backwards**" in await notes(lab, {"plugin": (GITLINK, pins["old"])})
    report = await lab.service.report(await lab.start({"plugin": (GITLINK, pins["other"])}))
    assert report.files[0].reason.path == "plugin/version"


def test_submodule_urls():
    parent = "https://forge.example/org/repo.git"
    for url in ("../lib.git", "git@forge.example:org/lib.git", "ssh://git@forge.example:22/org/lib.git"):
        assert resolve(url, parent) == "https://forge.example/org/lib.git"


async def test_changes_to_the_disabled_list_and_to_pytests_settings_are_pointed_out(lab):
    def listing(numbers, indent):
        return json.dumps({f"test_{n} (__main__.TestA)": ["", [""]] for n in numbers}, indent=indent)

    path, project = "test/x/.pytorch-disabled-tests.json", "[project]\nversion = '1'\n[tool.pytest.ini_options]\n"
    lab.target({path: listing(range(10), 2), "pyproject.toml": project})
    said = await notes(lab, {path: "\ufeff" + listing(range(1, 100), 4)})
    assert "90 newly disabled and 1 re-enabled" in said
    assert "test_0 (__main__.TestA)" in said
    assert "not a JSON object" in await notes(lab, {path: "[1"})
    assert await notes(lab, {"pyproject.toml": project.replace("'1'", "'2'")}) == ""
    assert "`pyproject.toml`" in await notes(lab, {"pyproject.toml": project + "addopts = '-k nothing'\n"})


@pytest.mark.parametrize(
    "members",
    [
        [("../outside/x", tarfile.REGTYPE)],
        [("{outside}/x", tarfile.REGTYPE)],
        [("link", tarfile.SYMTYPE), ("link/x", tarfile.REGTYPE)],
        [("hard", tarfile.LNKTYPE)],
        [("node", tarfile.CHRTYPE)],
        [(f"large{n}", tarfile.REGTYPE) for n in range(3)],
    ],
)
def test_an_archive_cannot_write_outside_its_place_or_beyond_its_room(tmp_path, members):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    for folder in (inside, outside):
        folder.mkdir()
    with tarfile.open(tmp_path / "archive", "w:gz") as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name.format(outside=outside))
            member.type, member.linkname, member.size = kind, str(outside), 4 if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(b"data"))
    with pytest.raises(BadCode):
        Unpacker(inside, 10, lambda path: None).unpack(tmp_path / "archive")
    assert list(outside.iterdir()) == []


async def laid_over(directory, command, target, change, ignore=()):
    """What a tree gets from the target's build, or None if it needs its own."""
    seat = Seat(directory, None)

    def create_workspace(files, product=None):
        root = seat.fresh()
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(content)
        return Workspace(seat, "", root, Supplies(files, product, ignore), 1 << 20)

    built, outputs = create_workspace(target), ["out/**"]
    before = products.hash_sources(built.root, built.tracked, outputs)
    async with built.open_monitor() as monitor:
        with monitor.record() as accesses:
            subprocess.run(["sh", "-ec", f"mkdir -p out; {command}"], cwd=built.root, check=True)
    accesses = keep_tracked_files(accesses, built.root, target)
    tree = products.BuildTree(built.root, built.tracked, target, before, accesses)
    products.pack(tree, outputs, directory / "product", 1 << 20)
    try:
        out = create_workspace(target | change, directory / "product").root / "out"
    except StaleBuild:
        return None
    return {str(path.relative_to(out)): path.read_text() for path in out.rglob("*.py")}


@pytest.mark.parametrize(
    ("command", "change", "expected"),
    [
        (
            "cp -r py out/p",
            {"py/__init__.py": "i", "py/n.py": "n"},
            {"p/__init__.py": "i", "p/a.py": "a", "p/n.py": "n"},
        ),
        ("cp py/a.py out/", {"py/a.py": "b"}, {"a.py": "b"}),
        ("cp py/a.py out/", {"py/new.py": "n"}, None),
        ("cp py/__init__.py out/", {"py/__init__.py": "i"}, None),
        ("cp py/a.py out/renamed.py", {"py/a.py": "b"}, None),
        ("cp -r py out/; echo more >> out/py/a.py", {"py/a.py": "b"}, None),
        ("printf made > out/tracked.py", {"py/a.py": "b"}, {"tracked.py": "made"}),
        ("printf made > out/tracked.py", {"out/tracked.py": "edited"}, None),
    ],
)
async def test_a_reused_build_never_holds_stale_python(tmp_path, command, change, expected):
    target = {"py/__init__.py": "", "py/a.py": "a"} | ({"out/tracked.py": "old"} if "tracked" in command else {})
    assert await laid_over(tmp_path, command, target, change) == expected


@pytest.mark.parametrize(
    ("command", "change", "is_reused"),
    [
        ("cat extra/b.c > out/lib", {"extra/b.c": "changed"}, False),
        ("cat extra/*.c > out/lib", {"elsewhere/stdio.h": "new"}, False),
        ("cat extra/*.txt > out/lib", {"extra/more.txt": "new"}, False),
        ("ln extra/table.txt t; cat t > out/lib", {"extra/table.txt": "changed"}, False),
        ("mv extra/table.txt out/lib", {"extra/table.txt": "changed"}, False),
        ("cp -r pkg out; cat pkg/generate.py > out/lib", {"pkg/generate.py": "changed"}, False),
        ("cp -r pkg out; wc out/pkg/ext.c > out/lib", {"pkg/ext.c": "changed"}, False),
        ("cp -r pkg out; sleep 0.05; cat out/pkg/generate.py > out/lib", {"pkg/generate.py": "changed"}, False),
        ("cp -r pkg out; sleep 0.05; wc out/pkg/data.json > out/lib", {"pkg/data.json": "changed"}, False),
        ("cp -r pkg out; sleep 0.05; tar -cf out/wheel.tar out/pkg", {"pkg/a.py": "changed"}, True),
        ("cp -r pkg out; cp -r pkg out", {"pkg/a.py": "changed", "pkg/data.json": "changed", "pkg/new.py": ""}, True),
        ("cat extra/b.c > out/lib", {"extra/table.txt": "changed", "tests/data.txt": "new"}, True),
        ("cat README.md > out/lib", {"README.md": "changed", "NEWS.md": "new"}, True),
    ],
)
async def test_build_is_reused_only_if_no_file_that_it_read_differs(tmp_path, command, change, is_reused):
    names = ("README.md", "extra/b.c", "extra/table.txt", "pkg/ext.c", "pkg/data.json")
    names += ("pkg/a.py", "pkg/b.py", "pkg/generate.py")
    result = await laid_over(tmp_path, command, {name: name for name in names}, change, ignore=["*.md"])
    assert (result is not None) == is_reused


@needs_compiler
@pytest.mark.parametrize("fallback", [["**"], []])
async def test_source_that_inputs_omits_is_built(lab, tmp_path, fallback):
    await lab.cpu_runner()
    sources = {"csrc/a.c": "int a;\n", "extra/b.c": "int b;\n"}
    lab.target(sources | {"lib.py": "", "test_it.py": "import ctypes\ndef test_it(): ctypes.CDLL('out/lib.so')\n"})
    command = f"echo x >> {tmp_path}/builds; git status -s; mkdir out; cc -shared -o out/lib.so csrc/*.c extra/*.c"
    rules = {"build": {"command": command, "inputs": ["csrc/**"], "outputs": ["out/**"]}, "fallback": fallback}

    async def assert_build_fails(path, subject):
        report = await lab.run({path: "syntax error\n"}, subject=subject, **rules)
        assert (report.state, [cause.step for cause in report.causes]) == (RunState.FAILED, ["build"]), text(report)

    async def count_builds_for_python_change(subject):
        before = builds(tmp_path)
        report = await lab.run({"test_new.py": PASSING, "lib.py": f"# {subject}\n"}, subject=subject, **rules)
        assert report.state is RunState.PASSED, text(report)
        return builds(tmp_path) - before

    await assert_build_fails("extra/b.c", "before any build")
    assert await count_builds_for_python_change("first") + await count_builds_for_python_change("second") <= 1
    await assert_build_fails("extra/b.c", "changed")
    await assert_build_fails("extra/c.c", "added")
    lab.target({"extra/b.c": "int b = 1;\n"})
    assert [await count_builds_for_python_change(subject) for subject in ("third", "fourth")] == [1, 0]


async def test_check_gets_the_changed_files_that_match_its_paths_and_a_failing_pipeline_fails(lab):
    await lab.cpu_runner()
    lab.target({"old.py": "", "README.md": "A\n", "test_a.py": PASSING})
    listing = {"command": 'test "$(cat "$DUKOU_CHANGED_FILES")" = new.py', "paths": ["**/*.py"]}
    change = {"new.py": "A = 1\n", "README.md": "B\n", "old.py": None}
    report = await lab.run(change, checks={"listing": listing, "piped": "false | tee log"})
    assert {line.name: line.passed for line in report.commands} == {"listing": True, "piped": False}


async def test_a_tree_builds_anew_in_doubt_and_at_each_rebuild(lab, tmp_path):
    await lab.cpu_runner()
    lab.target({"a.py": "VALUE = 1\n", "test_it.py": "from out.b import VALUE\ndef test_it(): assert VALUE == 2\n"})
    build = {
        "command": f"echo x >> {tmp_path}/builds; mkdir out; cp a.py out/b.py",
        "inputs": ["c"],
        "outputs": ["out"],
    }
    report = await lab.run({"a.py": "VALUE = 2\n"}, build=build)
    assert (report.state, report.causes, builds(tmp_path)) == (RunState.PASSED, (), 2)

    build["command"] += f"; wc -l < {tmp_path}/builds > out/number"
    for newest in (3, 4):
        report = await lab.run(
            {"test_it.py": f"def test_it(): assert int(open('out/number').read()) == {newest}"}, build=build
        )
        assert (report.state, builds(tmp_path)) == (RunState.PASSED, newest)
        await lab.service.retry(report.run_id, everything=True, token=f"rebuild {newest}")
        await lab.report(report.run_id)
    assert builds(tmp_path) == 5


async def test_long_command_line_does_not_displace_the_error_in_a_failed_builds_excerpt(lab):
    await lab.cpu_runner()
    build = {"command": "echo 'ld: cannot find -lz'; seq -s ' ' 3000; false", "inputs": ["c"], "outputs": ["out"]}
    assert "ld: cannot find -lz\n1 2 3" in text(await lab.run({"c": "x"}, build=build))


@pytest.mark.parametrize(
    "change", [{"current.sh": ("120000", "missing.sh")}, {".gitattributes": "*.sh text eol=crlf\n"}], ids=str
)
async def test_change_to_how_an_input_is_checked_out_builds_again(lab, change):
    await lab.cpu_runner()
    lab.target({"v1.sh": "mkdir out\necho 1 > out/lib\n", "current.sh": ("120000", "v1.sh"), "test_a.py": PASSING})
    build = {"command": "bash -e current.sh; test -f out/lib", "inputs": ["c"], "outputs": ["out"]}
    assert (await lab.run({"test_b.py": PASSING}, build=build)).state is RunState.PASSED
    report = await lab.run(change, subject="pr-2", build=build)
    assert [cause.step for cause in report.causes] == ["build"], text(report)


async def test_check_gets_a_name_that_is_not_utf8_and_no_submodule(lab):
    await lab.cpu_runner()
    check = {"command": 'test "$(xargs -d "\\n" cat < "$DUKOU_CHANGED_FILES")" = content'}
    change = {'"\\262\\342.txt"': "content", "plugin": (GITLINK, "1" * 40)}
    report = await lab.run(change, checks={"cat": check}, files=[])
    assert [line.passed for line in report.commands] == [True], text(report)
