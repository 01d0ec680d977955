"""The shipped rules: Ascend/pytorch's against its tree and one month of its changes, pypto-gym's against its layout."""

import json
import re
from pathlib import Path, PurePosixPath
from statistics import median

import pytest
import yaml

from runners import globs
from runners.footprints.choice import select_by_footprints
from runners.footprints.diff import Diff
from runners.footprints.model import Footprint
from runners.footprints.reach import is_unseen
from runners.selection import all_tests, asked_for, is_ignored, is_test, select
from runners.settings import TestSettings

DOCS = Path(__file__).parents[2] / "docs"
OP_PLUGIN = "third_party/op-plugin"


def load_example(name):
    return TestSettings(**yaml.safe_load((DOCS / "examples" / name / ".infra/dukou.yaml").read_text())["tests"])


ASCEND, GYM = load_example("ascend-pytorch"), load_example("pypto-gym")


@pytest.fixture
def tree(shared):
    return set((shared / "samples/npu/ascend-pytorch-tree-2027-01.txt").read_text().splitlines())


@pytest.fixture
def tests(tree):
    return all_tests(tree, ASCEND)


@pytest.fixture
def changes(shared):
    """For each commit, its changed paths, with both sides of a rename."""
    lines = (shared / "samples/npu/ascend-pytorch-master-changes-2026-12.jsonl").read_text().splitlines()
    commits = [json.loads(line)["files"] for line in lines]
    return [{file[key] for file in files for key in ("path", "old_path") if key in file} for files in commits]


def get_pipeline_patterns(path):
    """The tests that the path rules of Ascend/pytorch's own pipeline select for `path`, as patterns."""
    parts, name = path.split("/"), PurePosixPath(path).name
    if parts[0] == "test":
        return [path] if re.fullmatch(r"test_.+\.py", name) else []
    patterns = ["test/npu/**"]
    if parts[0] == "fxrt":
        patterns.append("test/fxrt/**")
    if parts[0] != "torch_npu":
        return patterns
    for module in (parts[2] if parts[1] == "csrc" else parts[1], PurePosixPath(path).stem):
        if module in ("contrib", "distributed", "optim", "profiler", "onnx"):
            patterns.append(f"test/{module}/test_*.py")
        elif module in ("fx", "utils", "testing", "jit"):
            patterns.append(f"test/test_{module}.py")
        elif module == "cpp_extension":
            patterns = ["test/npu/**", "test/cpp_extensions/test_*.py"]
    if "KernelNpu" in name:
        words = re.findall("[A-Z][^A-Z]*", name.partition("KernelNpu")[0])
        patterns.append(f"test/**/*{'*'.join(words).lower()}*")
    by_directory = {
        "contiguous": "test/**/*contiguous*",
        "/_inductor/": "test/_inductor/**",
        "/interface/": "test/_inductor/**",
        "/distributed/": "test/distributed/**",
    }
    return patterns + [pattern for part, pattern in by_directory.items() if part in path]


def test_every_ascend_pattern_matches_the_tree(tree, tests):
    maps = ASCEND.map | ASCEND.fallback_map
    sources = [*maps, *ASCEND.files, *ASCEND.ignore, *ASCEND.build.inputs, ASCEND.disabled_tests]
    assert [pattern for pattern in sources if not globs.among([pattern], tree)] == []
    test_files = [path for path in tree if is_test(path, ASCEND)]
    assert [pattern for pattern in (*ASCEND.exclude, *ASCEND.overrides) if not globs.among([pattern], test_files)] == []
    targets = {*ASCEND.fallback, *(target for targets in maps.values() for target in targets)}
    assert [pattern for pattern in targets if not globs.among([pattern], tests)] == []


def test_every_native_source_is_a_build_input(tree):
    sources = globs.among([f"**/*.{suffix}" for suffix in ("cpp", "cc", "h", "hpp", "cmake")], tree)
    compiled = [path for path in sources if not path.startswith("test/") and not is_ignored(path, ASCEND)]
    assert len(compiled) > 2000
    assert [path for path in compiled if not globs.matches(ASCEND.build.inputs, path)] == []


def test_the_version_marks_and_op_plugins_tests_follow_the_environment(tests):
    version = ASCEND.environment.removeprefix("torch")
    assert ASCEND.env["CI_VERSION_MIN"] == ASCEND.env["CI_VERSION_MAX"] == version
    versioned = {match[1] for path in tests if (match := re.search(r"/test_v(\d+r\d+)_ops/", path))}
    assert versioned == {version.replace(".", "r")}


def test_the_tests_of_other_submodules_and_of_the_pipeline_do_not_run(tree):
    vendored = ["third_party/torchair/torchair/tests/st/test_graph.py", "third_party/fmt/test/test_format.py"]
    assert all(path.startswith(("test/", f"{OP_PLUGIN}/test/")) for path in all_tests([*tree, *vendored], ASCEND))


@pytest.mark.parametrize(
    ("pattern", "file_count"),
    [("test/api_supplement/**", 1528), ("test/test_*ary_ufuncs.py", 2), ("test/test_ops*gradients.py", 2)],
)
def test_slow_files_run_only_on_request(tree, tests, pattern, file_count):
    assert not globs.among([pattern], tests)
    assert len(globs.among([pattern], asked_for("test", tree, ASCEND))) == file_count


def test_no_change_of_the_month_loses_a_test_that_the_pipelines_path_rules_select(tree, tests, changes):
    assert len(changes) == 577
    for changed in changes:
        patterns = {
            pattern for path in changed if not is_ignored(path, ASCEND) for pattern in get_pipeline_patterns(path)
        }
        # op-plugin's pipeline runs its own tests. An edit to one of them needs no other.
        if any(not path.startswith(f"{OP_PLUGIN}/test/") and not is_ignored(path, ASCEND) for path in changed):
            selected = select(changed, tree, ASCEND, tests=tests).files
            assert set(globs.among(patterns, tests)) - selected.keys() == set(), sorted(changed)


def test_only_ignored_paths_and_test_files_that_cannot_run_select_nothing(tree, tests, changes):
    runnable = set(tests)
    for path in set().union(*changes):
        if not is_ignored(path, ASCEND) and (path in runnable or not is_test(path, ASCEND)):
            assert select([path], tree, ASCEND, tests=tests).files, path
    sources = globs.among(["torch_npu/**", "torchnpugen/**", "fxrt/**", f"{OP_PLUGIN}/op_plugin/**"], tree)
    assert {PurePosixPath(path).suffix for path in sources if is_ignored(path, ASCEND)} <= {".md", ".png", ".svg", ""}


def test_the_median_native_change_selects_a_small_part_of_the_suite(tree, tests, changes):
    native = [changed for changed in changes if any(is_unseen(path, ASCEND) for path in changed)]
    file_counts = [len(select(changed, tree, ASCEND, tests=tests).files) for changed in native]
    assert len(native) > 100
    assert median(file_counts) < len(tests) / 10


def test_a_kernel_selects_op_plugins_core_tests_and_those_with_its_words_in_their_name(tree):
    own = [f"{OP_PLUGIN}/test/test_base_ops/test_{name}.py" for name in ("odd_op2d", "odd_un_op", "op_odd", "other")]
    selected = select([f"{OP_PLUGIN}/op_plugin/ops/OddOpKernelNpuOpApi.cpp"], [*tree, *own], ASCEND).files
    core = globs.among([f"{OP_PLUGIN}/test/core_tests/test_*.py"], tree)
    assert {path for path in selected if path.startswith(OP_PLUGIN)} == {*own[:2], *core}

    long_names = select([f"torch_npu/csrc/{'A' * 100}BKernelNpu.cpp"], [*tree, f"test/test_{'a' * 200}.py"], ASCEND)
    assert all(path.startswith("test/npu/") for path in long_names.files)


def test_a_file_that_runs_through_another_selects_that_one(tree):
    assert list(select(["test/optim/test_swa_utils.py"], tree, ASCEND).files) == ["test/test_optim.py"]


def test_python_that_footprints_explain_needs_neither_the_core_suite_nor_its_directory(tree, tests):
    path, user = "torch_npu/optim/npu_fused_sgd.py", "test/optim/test_fused_optimizers.py"
    diff = Diff({path: frozenset({"NpuFusedSGD.step"})}, frozenset(), tree)
    footprints = dict.fromkeys(tests, Footprint({path: ""})) | {user: Footprint({path: "NpuFusedSGD.step"})}
    assert {user, "test/npu/test_npu.py"} <= select_by_footprints(diff, {}, ASCEND).files.keys()
    assert list(select_by_footprints(diff, footprints, ASCEND).files) == [user]


GYM_TESTS = {
    "model": "ops/tensor/alpha/tests/test_alpha.py",
    "nested": "ops/tensor/alpha/tests/large/test_alpha_large.py",
    "deep": "ops/tensor/experimental/matmul/scale/tests/test_scale.py",
    "gate": "ops/pro/beta/gate/tests/test_gate.py",
    "norm": "ops/pro/beta/norm/tests/test_norm.py",
    "common": "tests/common/test_caller.py",
    "unit": "tests/unit/test_packaging.py",
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("ops/tensor/alpha/op_kernel/impl.py", "model nested"),
        ("ops/tensor/experimental/matmul/scale/op_kernel/impl.py", "deep"),
        ("ops/pro/beta/gate/op_kernel/gate.py", "gate"),
        ("ops/pro/beta/gate/op_kernel_aicpu/gate.cpp", "gate"),
        ("ops/pro/beta/gate/op_host/tiling.cpp", "gate unit"),
        ("ops/pro/beta/gate/tests/assets/golden.py", "gate unit"),
        ("ops/pro/beta/gate/tests/test_gate.py", "gate"),
        ("ops/pro/beta/gate/README.md", ""),
        ("ops/pro/beta/__init__.py", "gate norm unit"),
        ("ops/pro/beta/untested/op_kernel/new.py", "unit"),
        ("ops/tensor/alpha/utils/layout.py", "model nested unit"),
        ("tests/common/caller.py", "common gate norm unit"),
        ("tests/ops/tensor/common_utils/compare.py", "model nested deep unit"),
        ("cmake/options.cmake", "unit"),
        ("conftest.py", " ".join(GYM_TESTS)),
        ("pytest.ini", " ".join(GYM_TESTS)),
        ("cannbot-skills/ops/lint/tests/test_lint.py", ""),
    ],
)
def test_a_pypto_gym_change_selects_its_operators_tests_or_its_users(path, expected):
    selected = select([path], {path, *GYM_TESTS.values()}, GYM).files
    assert selected.keys() == {GYM_TESTS[name] for name in expected.split()}


def test_the_manual_has_every_key():
    manual = (DOCS / "tests.md").read_text()
    assert [name for name in TestSettings.model_fields if f"`{name}`" not in manual] == []
