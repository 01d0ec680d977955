"""From a run's ledger to what it needs next."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from runners.baseline import EnvironmentSample
from runners.blame import NEVER_EXCUSED, Judgement, Wanted, settle
from runners.chips import ALL_NPUS, ANY_NPU, HOST
from runners.findings import Blame, Finding, failures
from runners.fleet import Fleet, Rack, Request, list_named_socs
from runners.ledger import FileSpec, Ledger, Outcome, Side
from runners.placing import UNKNOWN_SECONDS, count_unaccepted_skips, estimate, judge_file
from runners.protocol import Order, Recipe, Status, Step, Task
from runners.report import Lack, Wait
from runners.scheduling import Demand, Share, Waiting, rank
from runners.selection import Why
from runners.settings import CPU, TestSettings
from runners.suite_collection import BASE, HEAD, judge_collection

BUILD_SECONDS = 1800
DISCOVERY_SECONDS = 10


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def needs_own_build(head: Side, base: Side) -> bool:
    return head.build_inputs not in ("", base.build_inputs)


@dataclass(frozen=True, slots=True)
class Product:
    key: str
    lane: str
    """Which tree is built: `head`, `base`, or `branch` for the trusted one."""


@dataclass(slots=True)
class Plan:
    waiting: list[Waiting] = field(default_factory=list)
    """Each id is a pair of the run's id and a task."""
    waits: dict[Wait, str] = field(default_factory=dict)
    """With the first file that waits so."""
    findings: list[Finding] = field(default_factory=list)
    counted: list[Outcome] = field(default_factory=list)
    unfinished: set[str] = field(default_factory=set)
    in_progress: set[Task] = field(default_factory=set)
    """What it needs that is running, another run's build included."""
    omitted: dict[Wait, str] = field(default_factory=dict)
    """What the omitted tests need, with the first file that has some."""
    revisions: dict[str, FileSpec] = field(default_factory=dict)
    """Files to add to the ledger, or to replace in it, before planning again."""

    discovery: Outcome | None = None
    """A discovery that has ended, and from which no files have been selected yet."""

    @property
    def failing(self) -> bool:
        return any(finding.blame.blocks for finding in self.findings)

    @property
    def over(self) -> bool:
        return not (self.waiting or self.in_progress or self.discovery) and (self.failing or not self.waits)


class Planner:
    """Remembers its judgement of each file until that file has news, since a run may have thousands."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._opened, self._settings = ledger.opened, ledger.opened.settings
        self._judged: dict[str, tuple[FileSpec, tuple[Outcome, ...], Judgement, list[float]]] = {}
        lanes = {*self._settings.socs, *(lane for file in self._opened.files for lane in file.lanes)}
        self.cardless_socs = (HOST, CPU) if CPU in lanes else (HOST,)

    def side(self, task: Task) -> Side:
        opened = self._opened
        if task.step is Step.BUILD:
            return {"head": opened.head, "base": opened.base}.get(task.lane) or opened.trusted or opened.base
        return opened.base if task.step is Step.BASE or task.lane == BASE else opened.head

    def get_settings(self, task: Task) -> TestSettings:
        return self._opened.get_settings(self.side(task))

    def _base_product(self, abi: str) -> Product:
        """Only a build of the branch's own, reviewed tree serves every PR. Any other serves those that lie on it."""
        opened, inputs = self._opened, self._opened.base.build_inputs
        if opened.trusted and opened.trusted.build_inputs != inputs:
            return Product(digest(opened.repo, inputs, abi, opened.base.tree), "base")
        return Product(digest(opened.repo, inputs, abi), "branch" if opened.trusted else "base")

    def product(self, side: Side, abi: str) -> Product:
        opened, shared = self._opened, self._base_product(abi)
        rebuilt, outgrown = self.ledger.rebuilt, side.tree in self.ledger.outgrown
        if side is opened.base or opened.background:
            return Product(digest(opened.repo, side.build_inputs, abi, side.tree), "base") if outgrown else shared
        reusable = not (needs_own_build(side, opened.base) or rebuilt or outgrown)
        if reusable and not self.get_failed_base_build(abi):
            return shared
        return Product(digest(opened.subject, side.build_inputs, abi, rebuilt, outgrown and side.tree), "head")

    def order(self, task: Task) -> Order:
        settings = self.get_settings(task)
        if task.step is Step.CHECK:
            recipe = Recipe(env=settings.env, **settings.checks[task.name].model_dump(exclude={"paths"}))
        elif task.step is Step.BUILD and settings.build:
            recipe = Recipe(env=settings.env, **settings.build.model_dump(exclude={"inputs"}))
        elif not task.step.runs_tests:
            recipe = Recipe.for_suite(settings)
        else:
            file = self.ledger.files[task.name]
            base_recipe, path = (file.base_recipe, file.base_path) if task.step is Step.BASE else (None, "")
            return Order(
                task=task,
                recipe=base_recipe or file.recipe,
                test_edits=file.test_edits,
                path=path,
                is_discovered=file.is_discovered and settings.uses_discovery and file.reason.why is not Why.ASKED,
                requires_tests=file.requires_tests,
            )
        return Order(task=task, recipe=recipe)

    def _cardless(self, step: Step, name: str, lane: str = "") -> Outcome | Wanted:
        return settle(Wanted(Task(step, name, lane), self.cardless_socs), self.ledger.commands)

    def build(self, product: Product) -> Outcome | Wanted:
        return self._cardless(Step.BUILD, product.key, product.lane)

    def get_failed_base_build(self, abi: str) -> Outcome | None:
        built = self.build(self._base_product(abi)) if self.ledger.commands else None
        return built if isinstance(built, Outcome) and built.result.failed else None

    def _judgement(self, file: FileSpec) -> tuple[Judgement, list[float]]:
        outcomes = self.ledger.outcomes.get(file.path, ())
        known = self._judged.get(file.path)
        if not known or known[0] is not file or known[1] is not outcomes:
            judgement = judge_file(file, outcomes)
            seconds = [estimate(file, wanted.task, outcomes) for wanted in judgement.wanted]
            known = self._judged[file.path] = (file, outcomes, judgement, seconds)
        return known[2], known[3]

    def judgement(self, file: FileSpec) -> Judgement:
        return self._judgement(file)[0]

    def _find_missing_tests(self) -> list[Finding]:
        """With no file to run, a discovery that failed or found nothing is the run's result."""
        discovery = self._cardless(Step.DISCOVER, ".", HEAD)
        if isinstance(discovery, Wanted):
            return []
        is_missing = self._opened.requires_test_files and not discovery.result.files
        return failures(discovery) or ([Finding(Blame.NO_TEST_FILES, discovery)] if is_missing else [])

    def plan(self, fleet: Fleet, running: Collection[Task], products: Collection[str]) -> Plan:
        """`running` has this run's tasks and every run's builds; `products` are the builds that exist."""
        draft = _Draft(self, fleet, running, products)
        checks = [self._cardless(Step.CHECK, name) for name in self._opened.checks]
        draft.plan.findings += [found for check in checks if isinstance(check, Outcome) for found in failures(check)]
        halted = bool(draft.plan.findings)
        unchecked = [check for check in checks if isinstance(check, Wanted)]
        for check in unchecked:
            draft.offer(check, draft.racks(check), UNKNOWN_SECONDS, likely_to_fail=True)
        suite = self.ledger.suite
        if not halted and not suite:
            draft.discover(self._cardless(Step.DISCOVER, ".", HEAD))
        elif not halted and not self.ledger.files and needs_own_build(self._opened.head, self._opened.base):
            draft.build_alone()
        for file in self.ledger.files.values():
            judgement, seconds = self._judgement(file)
            draft.plan.findings += judgement.findings
            draft.plan.counted += judgement.counted
            for omitted in judgement.omitted:
                lack = Lack.CARDS if omitted.task.cards > 1 else Lack.SOC
                wait = Wait(lack=lack, socs=list_named_socs(omitted.socs), cards=omitted.task.cards)
                draft.plan.omitted.setdefault(wait, file.path)
            if judgement.wanted:
                draft.plan.unfinished.add(file.path)
            if judgement.host_suspects:
                draft.revise_environments(file, judgement.host_suspects)
            if not halted:
                for wanted, expected in zip(judgement.wanted, seconds, strict=True):
                    draft.test(file, wanted, expected, held_back=bool(unchecked) or not suite)
        if suite and not self.ledger.files:
            draft.plan.findings += self._find_missing_tests()
        if not halted and suite and suite.collects_suite:
            npus = tuple(soc for soc in self._settings.socs or ALL_NPUS if soc != CPU)
            draft.collect(judge_collection(self.ledger.commands, {0: self.cardless_socs} | ({1: npus} if npus else {})))
        controls = [file for file in (suite.controls if suite else ()) if file.path not in self.ledger.files]
        _doubt_a_run_without_a_pass(draft.plan, controls)
        is_empty = draft.plan.over and draft.plan.counted and all(o.result.is_empty for o in draft.plan.counted)
        if is_empty and any(file.reason.why is Why.FALLBACK for file in self.ledger.files.values()):
            draft.plan.findings.append(Finding(Blame.NOTHING_RAN, draft.plan.counted[0]))
        # Any runner that the files wait for can also collect them.
        draft.plan.waits = {wait: name for wait, name in draft.plan.waits.items() if name != "."} or draft.plan.waits
        return draft.plan


class _Draft:
    def __init__(self, planner: Planner, fleet: Fleet, running: Collection[Task], products: Collection[str]) -> None:
        self.plan = Plan()
        self._planner, self._ledger = planner, planner.ledger
        self._fleet, self._running, self._products = fleet, running, products
        self._built: dict[tuple[bool, str], bool | Outcome] = {}
        self._demands: dict[object, Demand | Outcome] = {}

    def _get_environment(self, task: Task) -> str:
        return self._planner.get_settings(task).environment

    def _abi(self, rack: Rack, task: Task) -> str:
        return rack.offer.environments[self._get_environment(task)].abi

    def _find_racks(self, wanted: Wanted) -> list[Rack] | Wait:
        task, environment = wanted.task, self._get_environment(wanted.task)
        racks = self._fleet.serving(Request(environment, wanted.socs, task.cards or 1))
        if isinstance(racks, Wait) or not task.fingerprint or environment != self._ledger.opened.settings.environment:
            return racks
        having = [r for r in racks if r.offer.environments[environment].fingerprint == task.fingerprint]
        return [rack for rack in having if not rack.offer.draining] or self._describe_missing_environment(wanted)

    def _describe_missing_environment(self, wanted: Wanted) -> Wait:
        file, fingerprint = self._ledger.files[wanted.task.name], wanted.task.fingerprint
        return Wait(
            lack=Lack.FINGERPRINT,
            socs=list_named_socs(wanted.socs),
            word=fingerprint,
            runner=next(each.runner for each in file.other_environments if each.fingerprint == fingerprint),
            failed_on=self._planner.judgement(file).host_suspects[0].outcome.where.runner,
        )

    def revise_environments(self, file: FileSpec, suspects: Sequence[Finding]) -> None:
        """Add where each suspect last passed on the branch. If that is unknown, add every environment on offer."""
        name, retired = self._ledger.opened.settings.environment, self._fleet.retired
        expected = {(each.soc, each.fingerprint): each for each in file.other_environments}
        candidates = {
            (s.outcome.where.soc, s.outcome.where.fingerprint, last_pass)
            for s in suspects
            for last_pass in [file.get_baseline(s.outcome).get_last_pass(s.name) if s.blame is Blame.BROKEN else None]
        }
        for soc, own_fingerprint, last_pass in sorted(candidates, key=repr):
            offered = self._fleet.list_environments(name, soc)
            offered = [each for each in offered if self._can_serve(each, suspects)]
            is_known = last_pass and last_pass.fingerprint not in retired
            for each in [last_pass] if last_pass and is_known else offered:
                if each.fingerprint != own_fingerprint:
                    expected.setdefault((soc, each.fingerprint), each)
        outcomes = self._ledger.outcomes[file.path]
        kept = tuple(
            each
            for each in expected.values()
            if each.fingerprint not in retired
            or self._can_serve(each, suspects)
            or any(o.task.fingerprint == each.fingerprint and not o.result.failed for o in outcomes)
        )
        if kept != file.other_environments:
            revised = self.plan.revisions.get(file.path, file)
            self.plan.revisions[file.path] = revised.model_copy(update={"other_environments": kept})

    def _can_serve(self, sample: EnvironmentSample, suspects: Sequence[Finding]) -> bool:
        name, cards = self._ledger.opened.settings.environment, max(each.outcome.task.cards for each in suspects)
        racks = (rack for rack in self._fleet.racks.values() if rack.soc == sample.soc and rack.fits(cards or 1))
        platforms = (rack.offer.environments.get(name) for rack in racks if not rack.offer.draining)
        return any(platform and platform.fingerprint == sample.fingerprint for platform in platforms)

    def _should_omit(self, wanted: Wanted) -> bool:
        """A SoC that the rules name is always awaited, and so is the first runner."""
        if not wanted.is_optional or not isinstance(wait := self._find_racks(wanted), Wait):
            return False
        has_npus = any(rack.soc not in (HOST, CPU) for rack in self._fleet.racks.values())
        return wait.lack is Lack.CARDS or (wait.lack is Lack.SOC and wanted.task.lane == ANY_NPU and has_npus)

    def racks(self, wanted: Wanted) -> list[Rack]:
        racks = self._find_racks(wanted)
        if isinstance(racks, Wait):
            self.plan.waits.setdefault(racks, wanted.task.name)
            return []
        return racks

    def _demand(self, wanted: Wanted, racks: list[Rack]) -> Demand:
        environment = self._get_environment(wanted.task)
        racks = [r for r in racks if r.offer.environments[environment].fingerprint == wanted.fingerprint] or racks
        racks = [rack for rack in racks if rack.offer.id not in wanted.avoid] or racks
        return Demand(frozenset(rack.name for rack in racks), wanted.task.cards or 1)

    def offer(self, wanted: Wanted, racks: list[Rack], seconds: float, *, likely_to_fail: bool) -> None:
        self._queue(wanted.task, self._demand(wanted, racks), seconds, likely_to_fail)

    def _queue(self, task: Task, demand: Demand, seconds: float, likely_to_fail: bool) -> None:
        ledger = self._ledger
        if task in self._running:
            self.plan.in_progress.add(task)
        elif demand.pools:
            share = Share(ledger.opened.author, ledger.in_queue)
            order = rank(ledger.since, likely_to_fail, demand.cards, seconds)
            batch = ledger.id if task.step is Step.TEST else None
            self.plan.waiting.append(Waiting((ledger.id, task), share, demand, seconds, order, batch))

    def _ensure_built(self, side: Side, abi: str) -> bool | Outcome:
        """Whether the product is there, or the failure of its build. Asks for the build if need be."""
        is_head = side is self._ledger.opened.head
        if (is_head, abi) in self._built:
            return self._built[is_head, abi]
        product = self._planner.product(side, abi)
        build = self._planner.build(product)
        state: bool | Outcome = product.key in self._products
        if not state and isinstance(build, Outcome) and build.result.failed:
            state = build
            if is_head:
                on_base = self._planner.get_failed_base_build(abi)
                self.plan.findings += (replace(finding, on_base=on_base) for finding in failures(build))
        elif not state:
            wanted = build if isinstance(build, Wanted) else Wanted(build.task, (build.where.soc,))
            racks = [rack for rack in self.racks(wanted) if self._abi(rack, wanted.task) == abi]
            self.offer(wanted, racks, BUILD_SECONDS, likely_to_fail=True)
        self._built[is_head, abi] = state
        return state

    def build_alone(self) -> None:
        task = Task(Step.BUILD, "", "head")
        for rack in self.racks(Wanted(task, self._planner.cardless_socs)):
            self._ensure_built(self._ledger.opened.head, self._abi(rack, task))

    def _test_demand(self, wanted: Wanted) -> Demand | Outcome:
        racks = self.racks(wanted)
        if self._planner.get_settings(task := wanted.task).build and racks:
            states = [self._ensure_built(self._planner.side(task), self._abi(rack, task)) for rack in racks]
            if all(isinstance(state, Outcome) for state in states) and isinstance(states[0], Outcome):
                return states[0]
            racks = [rack for rack, state in zip(racks, states, strict=True) if state is True]
        return self._demand(wanted, racks)

    def discover(self, discovery: Outcome | Wanted) -> None:
        if isinstance(discovery, Wanted):
            self.collect(discovery)
        elif discovery.result.problem in NEVER_EXCUSED:
            self.plan.findings += failures(discovery)
        else:
            self.plan.discovery = discovery

    def collect(self, state: list[Finding] | Wanted) -> None:
        """A base that cannot be built, or has no runner left, has no errors to compare with."""
        if not isinstance(state, Wanted):
            self.plan.findings += state
        elif self.plan.failing or self._is_base_environment_retired(state):
            return
        elif isinstance(demand := self._test_demand(state), Demand):
            self._queue(state.task, demand, DISCOVERY_SECONDS, True)

    def test(self, file: FileSpec, wanted: Wanted, seconds: float, *, held_back: bool) -> None:
        task = wanted.task
        if self._should_omit(wanted):
            # A file that is split into parts is omitted as a whole.
            omitted = (*self.plan.revisions.get(file.path, file).omitted, replace(task, classes=(), other_than=()))
            if omitted[-1] not in file.omitted:
                self.plan.revisions[file.path] = file.model_copy(update={"omitted": omitted})
                return
        if task.step is Step.BASE and self._is_base_environment_retired(wanted):
            self._judge_without_base(file, wanted, Blame.PR)
            return
        alike = (task.step is Step.BASE, task.cards, wanted.socs, wanted.avoid, wanted.fingerprint, task.fingerprint)
        if alike not in self._demands:
            self._demands[alike] = self._test_demand(wanted)
        demand = self._demands[alike]
        if isinstance(demand, Demand):
            if not held_back:
                urgent = file.failed_before or file.reason.why is Why.EDITED or task.step is not Step.TEST
                self._queue(task, demand, seconds, urgent)
        elif task.step is Step.BASE:
            # The target does not build. That excuses only a file that runs because the PR repairs the rules.
            self._judge_without_base(file, wanted, Blame.BROKEN if file.reason.why is Why.RULES else Blame.PR)

    def _is_base_environment_retired(self, wanted: Wanted) -> bool:
        """Whether the PR's rules replace an environment that no runner offers."""
        is_replaced = self._get_environment(wanted.task) != self._ledger.opened.settings.environment
        return is_replaced and isinstance(self._find_racks(wanted), Wait)

    def _judge_without_base(self, file: FileSpec, wanted: Wanted, blame: Blame) -> None:
        """Assign `blame` for the failures that `wanted`, which cannot run, would have compared with the base."""
        outcomes = [each for each in self._ledger.outcomes[file.path] if each.result.failed]
        latest = [each for each in outcomes if replace(each.task, step=Step.BASE, attempt=0) == wanted.task] or outcomes
        # A base that cannot run the skipped tests has not passed them.
        if latest:
            self.plan.findings += (replace(finding, blame=blame) for finding in failures(latest[-1]))
        if all(each.task.step is Step.BASE for each in self._planner.judgement(file).wanted):
            self.plan.unfinished.discard(file.path)


def totals(outcomes: Iterable[Outcome]) -> Counter[Status]:
    counts: Counter[Status] = Counter()
    for outcome in outcomes:
        counts.update(outcome.counts)
    return counts


def _doubt_a_run_without_a_pass(plan: Plan, controls: Sequence[FileSpec]) -> None:
    if plan.unfinished or plan.revisions or any(Status.PASSED in outcome.counts for outcome in plan.counted):
        return
    if controls and not plan.failing and any(finding.blame is Blame.BROKEN for finding in plan.findings):
        plan.revisions[controls[0].path] = controls[0]
    plan.findings = [replace(f, blame=Blame.UNPROVEN) if f.blame is Blame.BROKEN else f for f in plan.findings]
    if count_unaccepted_skips(plan.counted) and not plan.failing and not totals(plan.counted)[Status.DISABLED]:
        plan.findings.append(Finding(Blame.NOTHING_RAN, plan.counted[0]))
