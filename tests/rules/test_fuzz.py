"""Whatever a file holds, the outcome is a policy or findings that render, never another exception."""

import json
from contextlib import suppress
from fnmatch import fnmatchcase

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.config import check_config
from handlers.files.central import read_central
from handlers.files.document import Node, parse
from handlers.files.findings import BrokenFile
from handlers.policy import build_policy, check_file, review_edit
from tests.rules.helpers import DUKOU, ORG, ROBOT, SHARED, SIG, encoded, owners, sources
from tests.rules.test_community import COMMUNITY, SIG_INFO
from tests.rules.test_config import CONFIG
from tests.rules.test_layers import MODULES
from tests.rules.test_owners_files import CODEOWNERS, TREE

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=250, suppress_health_check=list(HealthCheck)
)

FILES = {
    DUKOU: MODULES + "tests: {socs: [A2], map: {a: [b]}}\nbranches: {'v*': {frozen: true}}",
    ROBOT: "lgtm_need_nums: 2\nrequire_labels:\n- label: a\n  operator: b,c\n",
    "OWNERS": "approvers: [a]\noptions: {no_parent_owners: true}\nfiles: {x: {reviewers: [b]}}\nfilters: {y: {}}",
    "OWNERS_ALIASES": TREE["OWNERS_ALIASES"],
    "CODEOWNERS": CODEOWNERS,
    SHARED: SIG_INFO[SIG_INFO.index("  entry_configs") :],
    **COMMUNITY,
    "sig/a/sig-info.yaml": "maintainers: [{gitcode_id: a}]\nrepositories: [{repo: [Org/b], directory: [c]}]\n"
    "branches: [{repo_branch: [{repo: Org/b, branch: d}], keeper: [{gitcode_id: e}]}]",
    "config.yaml": CONFIG,
    "central.yaml": "configs:\n- repos: [a/b]\n  branch_configs: [{branch: c, labels: [{label: d, person: e}]}]",
}
SCRAPS = [
    *"\t\n\r -:[]{},&*!|>'\"#%@`\\?/.$\0\x85\u2028：",
    "<<: ",
    "&a ",
    "*a",
    "---\n",
    "null",
    '"\\ud800"',
    "\\Q",
    "${",
]
WORDS = [
    "",
    "0",
    "2",
    "false",
    "*",
    "**",
    "/",
    "..",
    "a b",
    "(",
    "Org/repo",
    "\0",
    "~x",
    "path",
    "repo",
    "label",
    "tests",
]
words = st.sampled_from(WORDS) | st.text(max_size=4)
values = st.recursive(
    st.none() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)


def withstand(name, content):
    findings = []
    if name == "config.yaml":
        with suppress(BrokenFile):
            findings += check_config(name, parse(name, content), {"TOKEN": "a", "SECRET": "b"})
    elif name == "central.yaml":
        findings += read_central(name, content).findings
    else:
        findings += check_file(name, content)
        is_communal = name in (SIG, ORG, SHARED) or name.startswith("sig/")
        before, after = (
            sources(None, COMMUNITY | {name: text}, repo="Org/community") if is_communal else sources({name: text})
            for text in (FILES[name], content)
        )
        review = review_edit(before, after, [name], ["a", "src/x"])
        findings += [*review.findings, *review.changes]
        with suppress(BrokenFile):
            ownership = build_policy(after).ownership
            assert len({module.name for module in ownership.modules}) == len(ownership.modules)
            assert (
                ownership.module_of("src/x").committers <= ownership.module_of("src/x").reviewers <= ownership.everyone
            )
    assert all(finding.render() and finding.render("zh") for finding in findings)


@seeded
@given(st.sampled_from(sorted(FILES)), st.data())
def test_damaged_text(name, data):
    content = encoded(FILES[name])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content)))
        scrap = data.draw(st.sampled_from(SCRAPS).map(str.encode) | st.binary(max_size=2))
        content = content[:at] + scrap + content[at + data.draw(st.integers(0, 4)) :]
    withstand(name, content)


@seeded
@given(st.sampled_from(sorted(set(FILES) - {"CODEOWNERS"})), st.data(), values)
def test_any_value_in_any_place(name, data, value):
    root = parse(name, encoded(FILES[name]))
    nodes = list(root.walk())
    nodes[data.draw(st.integers(0, len(nodes) - 1))].value = as_node(value).value
    withstand(name, json.dumps(root.data(), ensure_ascii=False).encode())


def as_node(value):
    if isinstance(value, dict):
        return Node({key: as_node(each) for key, each in value.items()}, 1)
    return Node([as_node(each) for each in value] if isinstance(value, list) else value, 1)


def covers(pattern, path):
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(covers(pattern[1:], path[skipped:]) for skipped in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[0], pattern[0]) and covers(pattern[1:], path[1:])


@seeded
@given(
    st.lists(st.sampled_from(["a", "b", "*", "a*", "*b", "?", "**", "a+", "文"]), max_size=3),
    st.sampled_from(["a", "*", "*b", "?"]),
    st.lists(st.sampled_from(["a", "b", "ab", "a+", "文", "a\nb"]), min_size=1, max_size=4),
)
def test_patterns_agree_with_a_plain_matcher(folders, last, path):
    ownership = owners({DUKOU: f"modules: [{{paths: ['{'/'.join([*folders, last])}']}}]"})
    assert (ownership.module_of("/".join(path)) != ownership.root) == covers([*folders, last], path)
