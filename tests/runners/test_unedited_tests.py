"""A PR waits for the chips and devices that its edited tests need, and not for those of their neighbours."""

import pytest

from runners.report import RunState
from tests.support.lab import PASSING, Repository, text
from tests.support.npu_host import A2, NpuHost, needs_torch

pytestmark = needs_torch

MARKS = {
    "chip": '@pytest.mark.soc("950")',
    "cards": "@pytest.mark.world_size(8)",
    "new_chip": '@pytest.mark.soc("960")',
    "misspelt": '@pytest.mark.soc("910B")',
}
MARKED = {f"test_{name}.py": f"import pytest\n{mark}\ndef test_marked(): pass\n" for name, mark in MARKS.items()}
MIXED = {path: source + PASSING for path, source in MARKED.items()}


@pytest.fixture(autouse=True)
async def a2_runner(lab):
    host = NpuHost(lab.folder / "host", A2, 2)
    await (await lab.spawn("a2", "--sandbox", "none", *host.arguments, env=host.env)).ready()


async def test_edit_to_a_neighbour_passes_and_edit_to_the_marked_test_waits(lab):
    lab.target(MIXED)
    neighbours = {path: source.replace("    pass", "    assert True") for path, source in MIXED.items()}
    report = await lab.run(neighbours, socs=["A2"])
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 4), text(report)
    assert "Not run: tests in `test_cards.py` that this PR does not edit need 8 cards" in text(report)

    marked = {path: source.replace("(): pass", "(): assert True") for path, source in MIXED.items()}
    run = await lab.start(marked, socs=["A2"])
    report = await lab.report(run, lambda report: len(report.waits) == 3 and report.causes)
    assert {wait.file for wait in report.waits} == {"test_chip.py", "test_cards.py", "test_new_chip.py"}
    assert [cause.blame for cause in report.causes] == ["no_chip"]


async def test_submodule_bump_does_not_wait_for_the_files_that_it_brings(lab):
    plugin = Repository(lab.served / "plugin.git")
    old = plugin.commit({"version": "1"}, ref="refs/heads/main")
    skipping = {"test_skips.py": "import pytest\n@pytest.mark.skipif(True, reason='version')\ndef test_it(): pass\n"}
    new = plugin.commit(MARKED | skipping, old, "refs/heads/main")
    plugin.git("update-server-info")
    lab.target({".gitmodules": '[submodule "p"]\npath = plugin\nurl = ../plugin.git\n', "plugin": ("160000", old)})
    report = await lab.run({"plugin": ("160000", new)}, socs=["A2"])
    assert (report.state, report.file_count, len(report.omitted)) == (RunState.PASSED, 5, 3), text(report)


async def test_source_change_waits_for_devices_but_not_for_an_unknown_chip(lab):
    lab.target({"lib.py": "", "test_plain.py": PASSING} | MARKED)
    report = await lab.run({"lib.py": "A = 1\n"}, socs=["A2"], exclude=["test_chip.py", "test_cards.py"])
    assert (report.state, report.file_count) == (RunState.PASSED, 3), text(report)
    run = await lab.start({"lib.py": "A = 1\n"}, socs=["A2"], fallback=["test_chip.py", "test_cards.py"])
    assert (await lab.report(run, lambda report: len(report.waits) == 2)).state.going


async def test_renamed_file_is_compared_with_its_old_path(lab):
    await lab.cpu_runner()
    source = f"{PASSING}def test_broken(): assert False\n"
    lab.target({"test_old.py": source})
    report = await lab.run({"test_old.py": None, "test_new.py": source})
    assert (report.state, [cause.blame for cause in report.causes]) == (RunState.PASSED, ["broken"]), text(report)
