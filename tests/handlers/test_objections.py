import pytest

from handlers.commands.parser import parse
from handlers.texts import catalogue

WITHDRAWALS = {
    "lgtm cancel": [
        *("/lgtm cancle", "/lgtm cansle", "/LGTM Cnacel", "/lgmt cancel", "/lgtm remove", "/lgtm rm", "/lgtm -1"),
        *("/remove-lgtm", "/remove lgtm", "/unlgtm", "/lgtm-cancel", "/lgtm_cancel", "/lgtmcancel", "/lgtm/cancel"),
        *("/cancel lgtm", "/cancel", "/lgtm /cancel", "/lgtm: cancel", "/lgtm cancelled", "/label remove lgtm"),
        *("lgtm cancel", "LGTM cancle", "、lgtm cancel", "\\lgtm cancel", "/ lgtm cancel", "／ｌｇｔｍ　ｃａｎｃｌｅ"),
        *("/lgtm 取消", "/lgtm取消", "取消/lgtm", "撤回我的lgtm", "/撤销", "撤回", "发现问题，先取消一下 LGTM"),
        *("Found a bug, so /lgtm cancel for now.", "I take back my LGTM", "/lgtm was too early, I cancel it"),
        *("/lgtm c", "/l gtm cancel", "NOT LGTM", "-1", "-lgtm", "/lgtm can cel", "/lg cancel", "/lgtm.cancel"),
        *("/lgtm abort", "Revert my LGTM"),
    ],
    "approve cancel": [
        *("/approve 不通过", "/appr cancel", "/approve deny", "取消審批", "刚才的approve不算"),
        *("I take my approval back", "I no longer approve", "Revoking approval due to the crash"),
        *("/approve cancle", "/aprove cancel", "/aprove cancle", "/unapprove", "/unaprove", "/disapprove"),
        *(
            "/approve no",
            "/approve revoke",
            "/remove-approve",
            "/approved cancel",
            "/revert approve",
            "@mei /approve undo",
        ),
        *("I withdraw my approval.", "Approval withdrawn", "/approve 撤回", "撤回批准", "／ａｐｐｒｏｖｅ，取消"),
    ],
    "merge cancel": ["/merge cancle", "/remove-merge"],
    "cla cancel": ["/cla cancle"],
}
HOLDS = [
    *("This breaks A5, /hold", "This breaks A5. /HOLD.", "It is wrong./hold", "wait.../hold", "(/hold)", "**/hold**"),
    *("/hlod", "/hodl", "/hol", "/holdd", "/on-hold", "/holding", "/h\u043eld", "、hold", "\\hold", "/ hold", "!hold"),
    *("@mei /hold", "有问题，先／ｈｏｌｄ一下", "输入/输出有问题/hold", "见https://example.org/a，/hold", "&#47;hold"),
    *("hold", "HOLD!", "Please hold this PR until Monday", "先hold住", "I'm putting this on hold."),
    *("/reject", "/lbtm", "/wip", "/do-not-merge", "/label add do-not-merge/hold", "/暂停", "/挂起", "暂停合入"),
    *("Do not merge yet", "It fails, so don't merge this.", "This should not be merged", "Hold off on merging"),
    *("有问题先别合", "请勿合并", "这个PR暂不合入", "先不要merge，等我看一下", "This needs a revert /hold"),
    *("/ho ld", "/h0ld", "/holdon", "不同意合入", "等等再合", "This cannot be merged yet"),
    *("/label add hold", "/label add bug DNM", "/label add do-not-merge", "/deny", "請勿合併", "这个改动不能合入"),
    *("DO NOT MERGE - breaks A5", "Do not merge this change", "We can't merge this yet", "别合并啊"),
    "word " * 300 + "/hold",
    "log line\n" * 10_000 + "so /hold",
]
CONTAINERS = [
    "- {}",
    "1. first\n2. {}",
    "- [ ] {}",
    "## {}",
    "| a | b |\n|---|---|\n| x | {} |",
    "| a |\n|---|\n{}",
    "![screenshot](a.png)\n{}",
    "![screenshot](a.png){}",
    '<img src="a.png">\n{}',
    "<details>\n{}\n</details>",
    "<p>text<br>{}</p>",
    "> quoted\n{}",
    "```\ncode\n```\nthen {}",
    "The <code> tag is wrong.\n\nSo {}",
    "[{}](https://example.org)",
    "{}\n---",
]
QUOTING_CONTAINERS = [
    "`{}`",
    "Type ``{}`` to stop it.",
    "```\n{}\n```",
    "    {}",
    "> {}",
    "- > {}",
    "> first\n> {}\n\nWhy?",
    'What does "{}" do?',
    "他说“{}”是什么意思",
    "<code>{}</code>",
    "<pre>\n\n{}\n\n</pre>",
    "<blockquote>{}</blockquote>",
    "<details>\n```\n{}\n```\n</details>",
    "<!--\n\nComment {} to stop.\n\n-->",
    "![{}](a.png)",
]
PROSE = [
    *(
        "Release approved",
        "The revert is approved",
        "The revert LGTM",
        "Release LGTM",
        "- lgtm",
        "/label add threshold",
    ),
    *("/lgtm thanks", "/approve 辛苦了", "/lgtm deadbeef", "/lgtm can merge", "/app is the mount point", "/merge.py"),
    *("Conflicts; cannot merge", "/lgtm no problem", "/lgtm can you fix the typo", "先测试再合入", "请先合并"),
    *("See docs/api/hold", "./hold", "../hold", "~/hold", "/usr/hold", "/hold/a.txt", "/hold.py", "$(pwd)/hold"),
    *("${ROOT}/hold", "docs/文档/hold", "见src/hold目录", "C:\\data\\hold", "Move it to /old or /home"),
    *("https://example.org/hold", "<https://example.org/?a=/hold>", "[docs](/hold)", "https://example.org/文档/hold"),
    *("The do-not-merge/hold label is ours.", "acquire / hold / release", "支持 lgtm、hold 等命令"),
    *("Hold on, let me look.", "Hold the lock here.", "This invariant does not hold.", "Does this hold?"),
    *("Raise the threshold", "a placeholder", "Don't merge these two functions.", "Why don't we merge?"),
    *("LGTM, remove the print later", "LGTM. Cancel works now.", "I approve this change", "Cancel the timer first."),
    *("Remove the approval check from the form", "No approval yet", "/lgtm once you remove the print"),
    *("不要合并这两个函数", "为什么不能合入？", "要不要合入", "分别合入", "同意删除", "这里不合理", "任务会被挂起"),
]


def list_objection_names(body):
    return [objection.command_name for objection in parse(body).objections]


@pytest.mark.parametrize(("body", "name"), [(body, name) for name, bodies in WITHDRAWALS.items() for body in bodies])
def test_near_miss_of_withdrawal_is_an_objection(body, name):
    parsed = parse(body)
    assert (parsed.objections[0].command_name, parsed.objections[0].text) == (name, body)
    assert {slip.meant for slip in parsed.slips} <= {name}


@pytest.mark.parametrize("body", HOLDS, ids=lambda body: body[:40])
def test_near_miss_of_hold_is_an_objection(body):
    assert list_objection_names(body) == ["hold"]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("text", "name"), [("/hold", "hold"), ("/approve cancel", "approve cancel")])
def test_restriction_in_markdown_container_is_a_command_or_an_objection(container, text, name):
    parsed = parse(container.format(text))
    assert [*(call.name for call in parsed.calls), *(each.command_name for each in parsed.objections)] == [name]


@pytest.mark.parametrize("container", QUOTING_CONTAINERS)
@pytest.mark.parametrize("text", ["/hlod", "/approve cancle", "先别合入"])
def test_quoted_text_is_no_objection(container, text):
    assert not list_objection_names(container.format(text))


@pytest.mark.parametrize("body", PROSE)
def test_prose_and_paths_are_no_objection(body):
    assert not list_objection_names(body)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_status_texts_are_no_objection(language):
    texts = {key: entry[language] for key, entry in catalogue().items() if key.startswith(("status.", "commands."))}
    assert [key for key, text in texts.items() if parse(f"- x {text}").objections] == []


@pytest.mark.parametrize(
    "body",
    [
        *(
            "/hold cancle",
            "/hold canel please",
            "/hold cancel, fixed",
            "/hold cancel now",
            "/hold remove",
            "/hold 取消",
        ),
        *("/hold-cancel", "/holdcancel", "/remove-hold", "/unhlod", "/cancel hold", "取消/hold", "hold cancel"),
        *("Fixed, /hold cancel", "- /unhold", "/hlod cancel"),
    ],
)
def test_near_miss_of_hold_cancel_is_no_hold(body):
    parsed = parse(body)
    assert (parsed.calls, parsed.objections, [slip.meant for slip in parsed.slips]) == ((), (), ["hold cancel"])


@pytest.mark.parametrize(
    "body", ["/hold remove the print first", "/hold revert this", "/hold off", "/hold 删除这个文件"]
)
def test_hold_whose_reason_starts_with_a_negation_is_a_hold(body):
    parsed = parse(body)
    assert ([call.name for call in parsed.calls], parsed.slips) == (["hold"], ())


@pytest.mark.parametrize(
    ("body", "expected_names"),
    [
        ("I will /hold this.\n/hold", []),
        ("The reason for my /hold is gone.\n/hold cancel", []),
        ("/approve cancle\n/approve cancel", []),
        ("/unhold\nOn second thought, /hold", ["hold"]),
        ("/lgtm\n/approve cancle", ["approve cancel"]),
        ("/approve oops\n/approve", []),
        ("/lgtm cancel and /hold", ["hold"]),
    ],
)
def test_exact_command_in_same_comment_replaces_only_its_own_objection(body, expected_names):
    assert list_objection_names(body) == expected_names


def test_restriction_is_kept_beyond_the_command_limit():
    body = "/hold\n" + "".join(f"/kind name{index}\n" for index in range(60))
    assert parse(body).calls[0].name == "hold"
