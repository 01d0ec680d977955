"""Whatever a job, a PR or npu-smi gives our parsers, they answer in their own terms, and never wrongly."""

import gzip
import io
import json
import os
import tarfile
import tempfile
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree.ElementTree import fromstring

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from runners import chips, globs, junit, signatures, smi
from runners.agent.archives import Unpacker
from runners.agent.errors import BadCode
from runners.agent.job.disabled import DisabledTests
from runners.footprints.diff import changed_parts
from runners.footprints.importers import importers
from runners.footprints.kernel_reads import KernelReads
from runners.footprints.model import EVERYTHING, Footprint
from runners.footprints.trail import footprint_of
from runners.ledger import Outcome, Where
from runners.protocol import Result, Slot, Status, Step, Task
from runners.settings import soc_named
from runners.transcript import Ending, Transcript

EXAMPLES = int(os.environ.get("DUKOU_FUZZ_EXAMPLES", 60))
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=EXAMPLES, suppress_health_check=list(HealthCheck)
)


def made_of(*scraps, most=10):
    return st.lists(st.sampled_from(scraps), max_size=most).map("".join)


@st.composite
def damaged(draw, text, scraps):
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(scraps) + text[start + draw(st.sampled_from([0, 1, 2, 30])) :]
    return text


INFO = "| NPU Name | Health | W |\n| Chip | Bus-Id | % |\n| 4 910B3 | OK | 9 |\n| 0 | NA | 0 |\n| 5 910B3 | OK | 9 |\n"
INFO += "| 0 | NA | 0 |\n| NPU Chip | Process id | Name |\n| 4 0 | 77 | python |\n"
MAP = "NPU ID  Chip ID  Chip Logic ID  Chip Name\n4 0 1 Ascend 910B3\n5 0 0 Ascend 910B3\n"
CELLS = made_of(*"|\n 015-x²", "9" * 5000, "Mcu", "Bus-Id", "Process id", "Chip Name", "Chip Phy-ID", most=3)


@seeded
@given(damaged(INFO, CELLS), damaged(MAP, CELLS))
@example(INFO, MAP.rpartition("5 0 0")[0])
@example(INFO.replace("77", "9" * 5000), MAP)
def test_npu_smi_gives_distinct_slots_or_the_line_at_fault(info, chip_map):
    with suppress(smi.UnknownOutput):
        slots = [Slot(id=device.logic, soc=device.soc, chip=device.name) for device in smi.parse(info, chip_map)]
        assert len({slot.id for slot in slots}) == len(slots) > 0
        assert all(chips.family(slot.chip) == slot.soc == soc_named(slot.soc) for slot in slots)


REASONS = made_of(
    *("needs ", "at least ", "more than ", "2", "99", "٣", "eight", "eıght", "ſixteen", "两", " NPUs", "卡", " ", "."),
    *("Only run on [", "'Ascend950'", "], current device is", "507015", "EL0004", "0x1f", "\0", "\x1b"),
)


@seeded
@given(REASONS)
@example("needs eıght NPUs")
def test_a_reason_asks_for_a_possible_lease_or_for_none(reason):
    assert signatures.cards_wanted(reason) in (None, *range(1, 101))
    assert signatures.machine_sign(reason) in reason
    assert set(chips.socs_meant(signatures.chips_wanted(reason) or ())) <= {"A5"}
    assert signatures.cause(reason + " 1") == signatures.cause(reason + " 0x2f")


NAMES = st.sampled_from(["a", "T::b", "c[\0<]", "n" * 500])
CASES = st.fixed_dictionaries({"name": NAMES, "status": st.sampled_from(Status), "headline": REASONS})
LISTINGS = st.fixed_dictionaries({"cards": st.integers(0, 3), "words": st.sampled_from([None, [], ["950"], ["x"]])})
EVENTS = st.one_of(
    st.fixed_dictionaries({"event": st.just("result"), "result": CASES}),
    st.dictionaries(NAMES, LISTINGS).map(lambda tests: {"event": "listed", "listed": tests, "planned": list(tests)}),
    NAMES.map(lambda name: {"event": "started", "name": name}),
    NAMES.map(lambda name: {"event": "preparing", "planned": [name]}),
    st.sampled_from(["prepared", "poisoned", "uncollectable", "ended", "ended", "other"]).map(lambda e: {"event": e}),
)


@seeded
@given(st.lists(EVENTS, max_size=6), st.binary(max_size=3), st.sampled_from([0, 0, 1, 5, 139]), st.integers(-1, 2))
def test_a_report_gives_a_result_that_can_be_sent_and_hides_no_failure(events, rest, code, cards):
    transcript, report = Transcript(None if cards < 0 else cards), "".join(f"{json.dumps(e)}\n" for e in events)
    while transcript.add(report.encode() + rest, Ending(code, "")):
        pass
    result = Result.model_validate_json(transcript.result(0).model_dump_json())
    if not result.failed:
        assert not any(event.get("result", {}).get("status") == "failed" for event in events)
        planned = {name for event in events if event["event"] == "listed" for name in event["planned"]}
        assert planned <= {case.name for case in result.cases} | result.moved.keys()
    where = Where(runner_id="", runner="", soc="A2", chip="", fingerprint="", versions={})
    outcome = Outcome.of(Task(Step.TEST, "test_a.py"), "", where, "", 0, result, ())
    assert len(fromstring(junit.to_xml([(outcome, result)]))[0]) == len(result.cases) + bool(result.problem)


def matches_slowly(parts, names):
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return any(matches_slowly(parts[1:], names[skipped:]) for skipped in range(len(names)))
    return fnmatchcase(names[0], parts[0]) and matches_slowly(parts[1:], names[1:])


PARTS = st.sampled_from(["**", "**", "a", "b", "*", "*a*", "*a*b", "?*", "[ab]*b*", "*[!a]*a"])
PATHS = st.lists(st.sampled_from(["a", "b", "ab", "ba", "aab", "bab", "a\nb"]), min_size=1, max_size=5)


@seeded
@given(st.lists(PARTS, max_size=5), st.lists(PATHS, min_size=5, max_size=5))
def test_a_pattern_matches_as_it_does_part_by_part(parts, paths):
    for names in paths:
        assert globs.matches(["/".join([*parts, "*"])], "/".join(names)) == matches_slowly([*parts, "*"], names)


@seeded
@given(made_of(*"*?/.[]!-{}(a\\", "**/", "{a}", "{²}", "{a:words}", "[z-a]"), made_of(*"aB/.(\n\udcff"))
@example("{²}/*", "a/a")
def test_any_pattern_can_be_used_and_what_it_captures_fills_it(pattern, path):
    values = globs.captured(pattern, path)
    assert (values is not None) == globs.matches([pattern], path)
    if values is not None and ":words" not in pattern:
        assert globs.among([pattern], [path], values) == [path]


@seeded
@given(made_of(*"mrplcsb+-?e: /\udcff", "\0", "\0", "\0m", "\0r", "out", "test_a.py", "\n", most=20))
def test_a_trail_gives_a_footprint_that_survives_being_stored(text):
    trail = b"e\0" + text.encode(errors="surrogateescape") + b"\0"
    footprint = footprint_of(trail, KernelReads(), [("src", "out")])
    assert Footprint.unpack(footprint.pack()) == footprint
    assert not any(f"{path}/".startswith("out/") for path in footprint.modules)
    assert set(importers(["test_a.py"], trail).values()) <= {"test_a.py"}


SOURCE = """\
N = 1
def f(x=2):
    return x + N
class C:
    def g(self):
        def h(): return 3
        return h() + 4
"""


def behaviour(source):
    def outcome(step):
        try:
            return repr(step()).partition(" at 0x")[0]
        except Exception as error:
            return type(error)

    names = {}
    steps = {"import": lambda: exec(source, names), "f": lambda: names["f"](), "C.g": lambda: names["C"]().g()}
    return {name: outcome(step) for name, step in steps.items()}


@seeded
@given(damaged(SOURCE, made_of(*"5N#\n\r\f \0\\;é", "    ", "yield ", "return ", "global N;", "pass\n", most=2)))
def test_a_source_that_behaves_otherwise_has_changed_there(source):
    parts = changed_parts("a.py", SOURCE.encode(), source.encode())
    if EVERYTHING not in parts:
        before, after = behaviour(SOURCE), behaviour(source)
        assert {name for name in before if before[name] != after[name]} <= {part.removesuffix(".h") for part in parts}


@seeded
@given(made_of("test_a", " ", " ", "(", ")", ".", "A", "(__main__.B)", " (__main__.C)"), st.booleans())
@example("test_a (__main__.A) on A2", False)
def test_a_key_of_the_disabled_list_selects_the_classes_that_a_job_would_skip(key, npu_rules):
    listed = json.dumps({key: ["", []]}).encode()
    parts = changed_parts("list.json", listed, b"{}")
    for owners in DisabledTests("", "").by_method(listed, None, npu_rules).values():
        assert EVERYTHING in parts or set(owners) <= parts


KINDS = [tarfile.REGTYPE, tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE]
PLACES = st.sampled_from(["a", "b", "a/b", "a/a/b", "..", "../b", "a/../../b", "", "é\udcff", "n" * 256, "é\0"])


@seeded
@given(st.lists(st.tuples(PLACES, st.sampled_from(KINDS), PLACES), max_size=4), st.integers(0, 4000))
@example([("a", tarfile.SYMTYPE, "")], 0)
def test_an_archive_stays_in_its_folder_and_only_damage_is_the_machines_fault(members, cut):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member)
    packed = gzip.compress(content.getvalue())
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name, "in", "root")).mkdir(parents=True)
        Path(name, "archive").write_bytes(packed[: cut or None])
        try:
            Unpacker(root, 1000, str).unpack(Path(name, "archive"))
        except BadCode:
            pass
        except OSError as error:
            assert 0 < cut < len(packed) and "damaged" in str(error)
        assert list(root.parent.iterdir()) == [root]
