from tests.support.world import ON_CPU, rules_file

ROOT = "repo-Ascend/gym"


async def test_the_main_path(world):
    await world.begin()
    pr = await world.open_pr({"src/new.py": "NEW = 1\n", "src/ops/mul.py": "MUL = 1\n"})
    assert pr.status.startswith("Thanks for your pull-request.")
    assert pr.table == {ROOT: ("0/2", "0/1"), "src/ops": ("0/2", "0/1")}
    assert pr.labels == {"ascend-cla/yes"}

    await pr.comment("/lgtm", by="lin")
    await pr.comment("/approve", by="wei")
    assert pr.table == {ROOT: ("2/2", "1/1"), "src/ops": ("1/2", "0/1")}
    assert not pr.merged

    await pr.comment("/approve", by="chen")
    assert pr.merged
    assert pr.labels == {"ascend-cla/yes", "lgtm", "approved"}
    assert [comment.body.split("\n")[0] for comment in pr.bot_comments][1:] == ["### Review Guide"]
    assert await world.repo.read("src/ops/mul.py") == "MUL = 1\n"


async def test_case_1_quoted_commands_are_not_votes_and_an_echo_starts_no_loop(world):
    await world.begin()
    pr = await world.open_pr()
    for body in ("```\n/approve\n```", "> /approve", "- /approve", "<!--\n/approve\n-->", pr.status):
        await pr.comment(body, by="wei")
    assert pr.table == {ROOT: ("0/2", "0/1")}

    await pr.comment("/help", by="echo-bot")
    (_, answer) = pr.bot_comments
    assert "`/hold cancel`" in answer.body
    assert "`compile`" not in answer.body
    world.forge.calls.clear()
    await pr.comment(answer.body, by="echo-bot")
    await pr.comment("/help", by="echo-bot")
    assert not world.writes


async def test_case_2_commands_count_as_people_type_them(world):
    await world.begin(tests={"socs": ["A2"]})
    pr = await world.open_pr({"src/new.py": "", "src/ops/mul.py": ""})
    await pr.comment("/lgtm\r\n/approve\r\ncompile\r\n", by="wei")
    await pr.comment("/LGTM", by="lin")
    await pr.comment("／lgtm", by="zhao")
    await pr.comment("/lgtm\u3000", by="sun")
    assert pr.table == {ROOT: ("3/2", "1/1"), "src/ops": ("2/2", "0/1")}
    assert "ci-pipeline-running" in pr.labels


async def test_case_3_a_slip_gets_one_hint_and_no_vote(world):
    await world.begin()
    pr = await world.open_pr()
    for typed, meant in (("/lgtm once you fix the typo", "/lgtm"), ("/aprove", "/approve"), ("、lgtm", "/lgtm")):
        await pr.comment(typed, by="wei")
        assert f"`{typed}` was not counted. To give the command, type `{meant}`" in pr.status
        assert pr.status.count("was not counted") == 1
    await pr.comment("/lgtm cancel", by="wei")
    assert pr.table == {ROOT: ("0/2", "0/1")}
    assert "not counted" not in pr.status.lower()
    assert len(pr.bot_comments) == 1


async def test_case_4_only_compile_alone_starts_a_run(world):
    await world.begin(tests={"socs": ["A2"]})
    pr = await world.open_pr()
    await pr.comment("torch.compile fails", by="mei")
    await pr.comment("The log:\n```\ncompile\n```", by="mei")
    assert pr.labels == {"ascend-cla/yes"}
    await pr.comment("compile", by="mei")
    assert pr.labels == {"ascend-cla/yes", "ci-pipeline-running"}


async def test_case_5_compile_twenty_times_is_one_run(gitcode, tmp_path):
    runs = tmp_path / "runs"
    await gitcode.begin(tests=ON_CPU)
    pr = await gitcode.open_pr({"tests/test_count.py": f"def test_it():\n    open({str(runs)!r}, 'a').write('x')\n"})
    comments = [await pr.raw.comment("compile", by="mei") for _ in range(10)]
    await pr.reaches("ci-pipeline-passed")
    comments += [await pr.raw.comment("/compile", by="mei") for _ in range(10)]
    await comments[0].edit("compile\nplease")
    await comments[1].delete()
    await pr.comment("/check-pr", by="mei")
    assert "ci-pipeline-passed" in pr.labels
    assert runs.read_text() == "x"


async def test_case_6_votes_without_rights_are_explained(world):
    await world.begin()
    pr = await world.open_pr(by="wei")
    await pr.comment("/approve", by="wei")
    await pr.comment("/lgtm", by="passer-by")
    await pr.comment("/lgtm", by="sun")
    assert pr.table == {ROOT: ("0/2", "0/1")}
    assert "wei: `/approve` was not counted, because authors cannot vote on their own PR" in pr.status
    assert "passer-by: `/lgtm` was not counted, because only an owner" in pr.status
    assert "sun: `/lgtm` was not counted, because you have no rights in the modules" in pr.status

    await pr.comment("/approve", by="lin")
    assert pr.table == {ROOT: ("1/2", "0/1")}
    assert "lin: `/approve` was not counted as an approval" in pr.status


async def test_commands_count_in_replies_and_diff_comments(world):
    await world.begin()
    pr = await world.open_pr()
    thread = await pr.comment("/lgtm", by="lin", on_line=True)
    await thread.resolve()
    await pr.comment("/approve", by="wei", reply_to=thread.raw)
    assert pr.merged


async def test_a_hold_outlives_its_comment_and_the_author_cannot_lift_it(world):
    await world.begin()
    pr = await world.open_pr()
    hold = await pr.comment("/hold wait for @all the <b>driver</b>", by="lin")
    await hold.delete()
    await pr.review()
    await pr.comment("/hold cancel", by="mei")
    assert not pr.merged
    assert "do-not-merge/hold" in pr.labels
    assert "**Hold** by lin" in pr.status
    assert "@all" not in pr.status
    assert "<b>" not in pr.status

    await pr.comment("/hold cancel", by="lin")
    assert pr.merged
    assert "do-not-merge/hold" not in pr.labels


async def test_close_is_for_the_author_and_committers_and_happens_once(world):
    await world.begin()
    pr = await world.open_pr()
    await pr.comment("/close", by="lin")
    assert pr.state == "open"
    await pr.comment("/close", by="mei")
    assert pr.state == "closed"
    await pr.reopen()
    await pr.comment("/check-pr", by="mei")
    assert pr.state == "open"


async def test_label_commands(world):
    await world.begin()
    world.repo.labels |= {"kind/bug", "docs"}
    pr = await world.open_pr()
    await pr.comment("/kind bug\n/label add docs", by="kai")
    await pr.comment("/priority high", by="kai")
    assert pr.labels == {"ascend-cla/yes", "kind/bug", "docs"}
    assert "no label `priority/high`" in pr.status

    await pr.comment("/priority high\n/remove-kind bug\n/label remove docs", by="wei")
    assert pr.labels == {"ascend-cla/yes", "priority/high"}


async def test_no_command_touches_a_gating_label_unless_its_author_may(world):
    operators = f"{world.forge.bot_login},qa"
    await world.begin(require_labels=[{"label": "RDV-SUCC", "operator": operators}], block_labels=[{"label": "risky"}])
    world.repo.labels |= {"RDV-SUCC", "risky", "lgtm"}
    pr = await world.open_pr()
    await pr.comment("/label add risky", by="mei")
    await pr.review()
    await pr.comment("/label add RDV-SUCC rdv-succ", by="wei")
    await pr.comment("/label remove risky lgtm", by="mei")
    assert pr.labels == {"ascend-cla/yes", "lgtm", "approved", "risky"}
    assert "gates merging, so only one of" in pr.status

    await pr.comment("/label remove risky", by="wei")
    assert not pr.merged
    await pr.comment("/label add RDV-SUCC", by="qa")
    assert pr.merged


async def test_the_merge_method_is_a_committers_choice(world):
    await world.begin(default_merge_method="merge")
    pr = await world.open_pr()
    await pr.push({"src/more.py": ""})
    assert "stat/needs-squash" in pr.labels
    await pr.comment("/squash", by="mei")
    await pr.comment("/rebase", by="wei")
    assert pr.labels == {"ascend-cla/yes", "stat/needs-squash", "merge/rebase"}
    await pr.comment("/squash", by="wei")
    assert pr.labels == {"ascend-cla/yes", "merge/squash"}

    before = await world.repo.tip()
    await pr.review()
    assert (await world.repo.git("rev-list", "--count", f"{before}..master")).strip() == "1"


async def test_chinese_keeps_the_phrases_that_scripts_read(gitcode):
    await gitcode.begin(language="zh")
    pr = await gitcode.open_pr()
    assert "下一步" in pr.status
    for phrase in ("Thanks for your pull-request", "| module |", "You can also ask:", "CLA Signature Pass"):
        assert phrase in pr.status
    assert pr.table == {ROOT: ("0/2", "0/1")}


async def test_a_command_is_judged_once(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.comment("/close", by="zhao")
    await pr.comment("/hold", by="lin")
    await gitcode.repo.commit(rules_file(modules=[{"paths": ["."], "committers": ["wei", "zhao"]}]))
    assert pr.state == "open"
    assert "**Hold** by lin" in pr.status


async def test_a_cancel_without_a_vote_says_how_to_object(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.comment("/lgtm", by="lin")
    await pr.comment("/lgtm cancel", by="zhao")
    assert pr.table == {ROOT: ("1/2", "0/1")}
    assert "zhao: a cancel withdraws only your own vote" in pr.status
