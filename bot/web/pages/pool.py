"""The runners and their cards, now and lately."""

import time
from collections.abc import Collection, Mapping

from bot.context import Repo
from bot.privacy import get_private_runs_flag
from bot.testing.usage import DAYS, SCALES, Ranking, Scale, Usage
from bot.testing.views import Card, Host
from bot.web.access import Ask
from bot.web.site import Data
from runners.report import RunState

MOST_TESTS = 10


def _card(card: Card, busy: Mapping[tuple[int, int], int], scale: Scale, visible: Collection[str]) -> Data:
    now = time.time()
    ongoing = dict(scale.overlaps(card.busy_since, now, now)) if card.busy_since else {}
    shares = [min(1, (busy.get((card.id, step), 0) + ongoing.get(step, 0)) / scale.step) for step in scale.steps(now)]
    work = card.work if card.work and card.work.run in visible else None
    return {
        "id": card.id,
        "soc": card.soc,
        "chip": card.chip,
        "state": card.state,
        "trouble": card.trouble,
        "busy_since": card.busy_since,
        "work": work,
        "work_is_private": bool(card.work and not work),
        "timeline": [round(share, 3) for share in shares],
    }


async def _host(host: Host, usage: Usage, scale: Scale, visible: Collection[str]) -> Data:
    busy = {soc: await usage.busy(f"{host.id}/{soc}", scale, time.time()) for soc in {card.soc for card in host.cards}}
    cards = [_card(card, busy[card.soc], scale, visible) for card in host.cards]
    return {"name": host.name, "draining": host.draining, "versions": host.versions, "cards": cards}


async def _ranked(usage: Usage, what: Ranking, repos: Mapping[str, Repo]) -> list[Data]:
    ranked = await usage.ranked(what, list(repos), MOST_TESTS, time.time())
    return [{"repo": repos[repo].name, "test": test, "score": score} for score, repo, test in ranked]


async def pool(ask: Ask) -> Data:
    tests, now = ask.bot.tests, time.time()
    view, usage, repos = await tests.views.pool(), tests.views.usage, {repo.id: repo for repo in await ask.repos()}
    if (span := ask.request.query.get("span")) not in SCALES:
        span = "day" if any(now - host.since > 3600 for host in view.hosts) else "hour"
    works = {card.work.run: repos.get(card.work.repo) for host in view.hosts for card in host.cards if card.work}
    runs = {run for run, repo in works.items() if repo and not await ask.find_hidden_paths(repo, run)}
    ranked = {name: repo for name, repo in repos.items() if ask.trusted or not await get_private_runs_flag(repo).get()}
    lately, connected = await usage.lately(now), {host.name for host in view.hosts}
    ongoing = sum(now - card.busy_since for host in view.hosts for card in host.cards if card.busy_since)
    return {
        "days": DAYS,
        "span": span,
        "cards": view.card_counts(),
        "runs": len(view.runs),
        "runs_waiting": sum(run.state is RunState.WAITING for run in view.runs),
        "hours_spent": (sum(lately["spent"].values()) + ongoing) / 3600,
        "hours_saved": {how: seconds / 3600 for how, seconds in lately["saved"].items()},
        "hosts": [await _host(host, usage, SCALES[span], runs) for host in view.hosts],
        "away": {name: r.standing for name, r in (await tests.roster.rulings()).items() if name not in connected},
        "flakiest": await _ranked(usage, "flaky", ranked),
        "slowest": await _ranked(usage, "slow", ranked),
    }
