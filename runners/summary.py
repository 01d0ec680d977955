"""From a run's plan to its report."""

import posixpath
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from runners import signatures
from runners.chips import HOST
from runners.findings import Blame, Finding
from runners.ledger import FileSpec, Ledger, Outcome, Skips
from runners.planning import Plan, Planner, totals
from runners.protocol import WHOLE_FILE, Recipe, Status, Step, filled
from runners.report import Basis, Cause, CommandLine, FileLine, Row, RunReport, RunState
from runners.selection import Why

MOST_CAUSES = 12
MOST_NAMES = 5
MOST_FILES = 20
MOST_SKIPS = 10


def _shell_word(text: str, cards: int) -> str:
    pieces = filled(text, tmp="/tmp", cards=cards).split("{root}")
    return '"$PWD"'.join(shlex.quote(piece) if piece else "" for piece in pieces) or "''"


def reproduce(recipe: Recipe, outcome: Outcome, test: str | None) -> str:
    """A command for the root of a checkout."""
    cards, step = outcome.task.cards, outcome.task.step
    words = [f"{name}={_shell_word(value, cards)}" for name, value in recipe.env.items()]
    if recipe.command:
        return f"export {' '.join(words)}; {recipe.command}" if words else recipe.command
    if cards > 1:
        words.append(f"ASCEND_RT_VISIBLE_DEVICES={','.join(map(str, range(cards)))}")
    if recipe.cwd != ".":
        # Unlike `cd`, this leaves $PWD at the root for the variables.
        words = ["env", "-C", shlex.quote(recipe.cwd), *words]
    path = posixpath.relpath(f"/{outcome.task.name}", posixpath.normpath(f"/{recipe.cwd}"))
    path = f"./{path}" if path.startswith("-") else path
    names = [test] if test and test != WHOLE_FILE else []
    if not step.runs_tests:
        command = ["python", "-m", "pytest", "--collect-only"]
    elif recipe.style == "script":
        command = ["python", path, *(name.replace("::", ".") for name in names)]
    else:
        command = ["python", "-m", "pytest", "::".join([path, *names])]
    args = (_shell_word(word, cards) for word in (*recipe.args, *outcome.result.added_args))
    return " ".join([*words, shlex.join(command), *args])


def _distinct(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(values) - {""}))


def _get_full_name(finding: Finding) -> str:
    task = finding.outcome.task
    if task.step is Step.COLLECT and finding.name:
        return finding.name
    return "::".join(filter(None, [task.name, finding.name]))


def _cause(planner: Planner, alike: Sequence[Finding]) -> Cause:
    first = next((finding for finding in alike if finding.case and finding.case.detail), alike[0])
    outcome, task = first.outcome, first.outcome.task
    names = dict.fromkeys(map(_get_full_name, alike))
    return Cause(
        blame=first.blame,
        step=task.step,
        problem=None if first.case else outcome.result.problem,
        count=len(names),
        names=tuple(names)[:MOST_NAMES],
        socs=_distinct(finding.outcome.where.soc for finding in alike),
        headline=first.headline,
        detail=(first.case or outcome.result).detail,
        suspect=first.suspect,
        reproduce=reproduce(planner.order(task).recipe, outcome, first.name),
        log=outcome.log,
        base_log=first.on_base.log if first.on_base else "",
        runner=outcome.where.runner,
        other_runners=first.other_runners,
        evidence=first.evidence,
        flaky_at=first.flaky_at,
        run_count=first.run_count,
        failure_count=first.failure_count,
    )


def _grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        task, result = finding.outcome.task, finding.outcome.result
        command = "" if task.step.runs_tests else task.name
        problem = None if finding.case else result.problem
        groups[finding.blame, finding.evidence, command, problem, signatures.cause(finding.headline)].append(finding)
    return sorted(groups.values(), key=lambda alike: (list(Blame).index(alike[0].blame), -len(alike)))


def _row(soc: str, counted: Sequence[Outcome], every: Sequence[Outcome]) -> Row:
    counts = totals(counted)
    return Row(
        soc=soc,
        chips=_distinct(outcome.where.chip for outcome in counted),
        runners=_distinct(outcome.where.runner for outcome in counted),
        versions=_distinct(f"{name} {version}" for o in counted for name, version in o.where.versions.items()),
        files=len({outcome.task.name for outcome in counted if not outcome.result.is_empty}),
        passed=counts[Status.PASSED],
        failed=counts[Status.FAILED] + sum(outcome.result.problem is not None for outcome in counted),
        skipped=counts[Status.SKIPPED] + counts[Status.STARVED] + counts[Status.ELSEWHERE],
        disabled=counts[Status.DISABLED],
        seconds=sum(outcome.result.seconds for outcome in every if outcome.where.soc == soc and not outcome.reused),
    )


def _bases(ledger: Ledger, counted: Iterable[Outcome]) -> tuple[Basis, ...]:
    last_used = {(o.key.soc, o.key.fingerprint): o.at for o in sorted(counted, key=lambda outcome: outcome.at)}
    environment = ledger.opened.settings.environment
    return tuple(Basis(environment=environment, soc=s, fingerprint=f, at=at) for (s, f), at in last_used.items())


def _skips(ledger: Ledger, counted: Iterable[Outcome]) -> tuple[Skips, ...]:
    edited = (outcome for outcome in counted if ledger.files[outcome.task.name].reason.why is Why.EDITED)
    named = (each.model_copy(update={"first": f"{o.task.name}::{each.first}"}) for o in edited for each in o.skips)
    return tuple(dict.fromkeys(named))[:MOST_SKIPS]


def _state(ledger: Ledger, plan: Plan) -> RunState:
    if ledger.stopped:
        return RunState.STOPPED
    if plan.over:
        return RunState.FAILED if plan.failing else RunState.PASSED
    has_begun = ledger.outcomes or any(each.task.step is Step.DISCOVER for each in ledger.commands)
    # A pause between two of its files is no news.
    return RunState.RUNNING if plan.in_progress or plan.discovery or (plan.waiting and has_begun) else RunState.WAITING


def _shown(files: Collection[FileSpec], reused: Collection[str]) -> list[FileSpec]:
    kept = [file for file in files if file.path in reused]
    run = [file for file in files if file.path not in reused][: MOST_FILES - min(len(kept), MOST_FILES // 4)]
    return [*run, *kept][:MOST_FILES]


def summarise(planner: Planner, plan: Plan) -> RunReport:
    ledger, opened = planner.ledger, planner.ledger.opened
    every = [outcome for outcomes in ledger.outcomes.values() for outcome in outcomes]
    by_soc, seconds = defaultdict(list), Counter[str]()
    for outcome in plan.counted:
        if not outcome.machines_fault:
            by_soc[outcome.where.soc].append(outcome)
            seconds[outcome.task.name] += round(outcome.result.seconds * 1000)
    reused = {path for path, outcomes in ledger.outcomes.items() if all(outcome.reused for outcome in outcomes)}
    groups = _grouped(plan.findings)
    # A file from which pytest collects nothing is no test file.
    empty = {path for path, outcomes in ledger.outcomes.items() if all(outcome.result.is_empty for outcome in outcomes)}
    files = [file for path, file in ledger.files.items() if path not in empty or not plan.over]
    shown = (each for each in ledger.commands if each.task.step in (Step.CHECK, Step.BUILD))
    commands = {outcome.task: outcome for outcome in shown if not outcome.machines_fault}.values()
    built_own = any(outcome.task.lane == "head" for outcome in commands)
    return RunReport(
        run_id=ledger.id,
        state=_state(ledger, plan),
        tree=opened.head.tree,
        base=opened.base.commit,
        file_count=len(files),
        unfinished=len(plan.unfinished),
        reused=len(reused - empty),
        reused_seconds=sum(outcome.result.seconds for outcome in every if outcome.reused),
        files=tuple(
            FileLine(
                path=file.path,
                reason=file.reason,
                seconds=seconds[file.path] / 1000 if file.path in seconds else None,
                reused=file.path in reused,
                again=file.again,
            )
            for file in _shown(files, reused)
        ),
        rows=tuple(_row(soc, by_soc[soc], every) for soc in sorted(by_soc, key=lambda soc: (soc == HOST, soc))),
        commands=tuple(
            CommandLine(
                step=outcome.task.step,
                name=outcome.task.name if outcome.task.step is Step.CHECK else outcome.task.lane,
                passed=not outcome.result.failed,
                runner=outcome.where.runner,
                seconds=outcome.result.seconds,
                log=outcome.log,
                reused=outcome.reused,
            )
            for outcome in commands
        ),
        build_reused=bool(opened.settings.build and by_soc and not built_own),
        causes=tuple(_cause(planner, alike) for alike in groups[:MOST_CAUSES]),
        more_causes=len(groups[MOST_CAUSES:]),
        skips=_skips(ledger, plan.counted),
        failed_files=_distinct(
            f.outcome.task.name for f in plan.findings if f.blame.blocks and f.outcome.task.name in ledger.files
        ),
        waits=tuple(wait.model_copy(update={"file": file}) for wait, file in plan.waits.items()),
        omitted=tuple(need.model_copy(update={"file": file}) for need, file in plan.omitted.items()),
        notes=tuple(dict.fromkeys(note for note in ledger.asked.values() if note)),
        bases=_bases(ledger, plan.counted),
        round=ledger.rounds,
        secret=opened.secret,
    )
