import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from handlers.commands import COMMANDS
from handlers.commands.declaration import Call
from handlers.commands.parser import Parsed, parse
from handlers.texts.replies import command_table


def calls(body):
    return [f"{call.name} {call.argument}".strip() for call in parse(body).calls]


@pytest.mark.parametrize(("name", "example"), [(c.name, example) for c in COMMANDS.values() for example in c.examples])
def test_every_example_is_read_as_its_command(name, example):
    assert [call.name for call in parse(example).calls] == [name]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Nice work!\n/lgtm\n\n\n", ["lgtm"]),
        ("\ufeff  /LGTM  CANCEL ", ["lgtm cancel"]),
        ("／ｌｇｔｍ", ["lgtm"]),
        ("/lgtm cancel, I found a bug", ["lgtm cancel , I found a bug"]),
        ("/lgtm\n/lgtm cancel\n/lgtm", ["lgtm cancel", "lgtm"]),
        ("> quoted\n\n/approve", ["approve"]),
        ("/test tests/__init__/test_*.py A5", ["test tests/__init__/test_*.py A5"]),
        ("/hold until `x` is in", ["hold until ... is in"]),
        ("/hold cancelled meeting", ["hold cancelled meeting"]),
        ("> ## PR Approval Progress\n\n/lgtm", ["lgtm"]),
        ("## PR Approval Progress\n\n/lgtm\n/hold", ["hold"]),
        ("retry UT_ARM", ["retry UT_ARM"]),
        ("/sync cancel/x", ["sync cancel/x"]),
        ("/sync cancel.1 fix/hold hold", ["sync cancel.1 fix/hold hold"]),
        ("/sync " + " ".join(["release/" + "x" * 40] * 20), ["sync " + " ".join(["release/" + "x" * 40] * 20)]),
    ],
)
def test_commands_as_people_type_them(body, expected):
    assert calls(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "    /approve",
        "\t/approve",
        "~~~\n/approve\n~~~",
        "```\nunclosed\n\n/approve",
        "1. step\n   /approve",
        "`/approve`",
        "say `x\n/approve\ny` here",
        "text <!--\n/approve\n--> more",
        "<details>\n/approve\n</details>",
        "| a |\n|---|\n/approve",
        "![picture\n/approve\n](a.png)",
        "\\`x\\` `\n/approve\n`",
        "/usr/lib/libhccl.so",
        "/test/npu/test_copy.py",
        "/lgtm.py",
        "compiled",
        "/close cancel",
        "/unclose",
        "Retry later.",
        "retry次数太多",
        "stop the build, please",
        "/assign @wei",
        command_table("en"),
        command_table("zh"),
    ],
)
def test_text_that_only_looks_like_a_command(body):
    assert parse(body) == Parsed()


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        ("/lgmt", "lgtm"),
        ("/ lgtm", "lgtm"),
        ("/approved", "approve"),
        ("/lgtm cancle", "lgtm cancel"),
        ("> quoted\n/approve", "approve"),
        ("@mei /hold", "hold"),
    ],
)
def test_slips(body, meant):
    parsed = parse(body)
    assert (parsed.calls, [slip.meant for slip in parsed.slips]) == ((), [meant])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("/backport v2.1 v2.2", "/sync v2.1 v2.2"),
        ("/cherry-pick release/2.1", "/sync release/2.1"),
        ("/backport", "/sync …"),
        ("/snyc v3", "/sync v3"),
        ("complie", "compile"),
        ("lgtm", "/lgtm"),
        ("LGTM, thanks!", "/lgtm"),
        ("／aprove 4f2a9c2", "/approve 4f2a9c2"),
        ("/squash cancle", "/squash cancel"),
        ("/unsquash", "/squash cancel"),
        ("/cancel rebase", "/rebase cancel"),
        ("/backport cancel", "/sync cancel"),
        ("/compile cancel", "stop"),
        ("/label remvoe docs", "/label remove docs"),
        ("/remove-label docs", "/label remove docs"),
        ("/remove-knd docs", "/remove-kind docs"),
        ("/label docs", "/label add docs"),
    ],
)
def test_hint_keeps_typed_argument_and_direction(body, expected):
    (slip,) = parse(body).slips
    assert (slip.typed, Call(slip.meant, slip.argument).text) == (body, expected)


def test_bare_lgtm_beside_a_vote_gets_no_hint():
    assert parse("LGTM\n/approve") == Parsed((Call("approve"),))


@seed(1)
@given(st.text(st.sampled_from([*"`~>-*<!#[]()|\\ \t\r\n", "x"]), max_size=30), st.text(max_size=30))
def test_nothing_inside_a_fence_is_a_command(inside, anything):
    parse(f"{anything}\n/approve\n{inside}")
    assert not calls(f"{'`' * 40}\n{inside}\n/approve\n{'`' * 40}")


@pytest.mark.parametrize("text", ["log line\n" * 10_000, "- " * 10 + "deep"], ids=["long", "deep"])
def test_in_a_comment_past_the_limit_only_what_restricts_counts(text):
    parsed = parse(f"{text}\n\n/approve\n/hold")
    assert ([call.name for call in parsed.calls], [slip.meant for slip in parsed.slips]) == (["hold"], ["approve"])
