"""A run's files by SoC, and its logs."""

import asyncio
import re
from collections import Counter

from aiohttp import web

from bot.context import Repo
from bot.store.dossier import Words, words
from bot.testing.run_view import RunView, pull_number
from bot.web import logs
from bot.web.access import Ask, Missing
from bot.web.pages.common import Paging, about, index_of
from bot.web.site import Data
from handlers.texts.report import advice, notices, why_selected
from runners.protocol import MAX_LOG_BYTES, Step
from runners.report import RunReport

ROWS = 50
BEFORE_MATCH_BYTES = 2000


async def _find(ask: Ask) -> tuple[Repo, RunView, Data]:
    repo = await ask.repo()
    view = await ask.bot.tests.views.run(ask.request.match_info["run"])
    if not view or view.opened.repo != repo.id or await ask.find_hidden_paths(repo, view.ledger.id):
        raise Missing
    number = pull_number(view.opened)
    return repo, view, {"repo": about(repo), "number": number, "run": view.ledger.id, "secret": view.opened.secret}


def _notices(report: RunReport) -> list[Words]:
    return [{"en": en, "zh": zh} for en, zh in zip(notices(report, "en"), notices(report, "zh"), strict=True)]


async def run(ask: Ask) -> Data:
    repo, view, heading = await _find(ask)
    report, states, paging = view.report, view.states(), Paging.of(ask, ROWS)
    query = ask.request.query.get("q", "").strip()
    paths = [path for path in states if query.lower() in path.lower()]
    files = [view.file(path) for path in paths[paging.start : paging.stop]]
    pull = next(iter(await index_of(repo).rows([heading["number"]])), None)
    return {
        **heading,
        "pull": pull,
        "superseded": bool(pull and pull.run != view.ledger.id and not report.state.going),
        "branch": view.opened.branch,
        "state": report.state,
        "tree": report.tree,
        "base": report.base,
        "started_at": view.opened.at,
        "in_queue": view.ledger.in_queue,
        "file_count": report.file_count,
        "unfinished": report.unfinished,
        "states": Counter(states.values()),
        "socs": report.rows,
        "notices": _notices(report),
        "causes": [{"cause": each, "advice": words(advice(each))} for each in report.causes],
        "more_causes": report.more_causes,
        "commands": report.commands,
        "build_reused": report.build_reused,
        "running_commands": [log for log in view.running if log.task.step in (Step.CHECK, Step.BUILD)],
        "query": query,
        "lanes": sorted({lane for file in files for lane in file.cells}),
        "files": [{"path": f.path, "why": words(why_selected(f.reason, f.again)), "cells": f.cells} for f in files],
        "paging": paging.among(len(paths)),
    }


async def log(ask: Ask) -> Data:
    _, view, heading = await _find(ask)
    name, query = ask.request.match_info["log"], ask.request.query.get("q", "")
    path, known = ask.bot.tests.views.log_path(view, name), view.log(name)
    if not known and not path.exists():
        raise Missing
    if len(query) > logs.LONGEST_QUERY or re.search("[\r\n]", query):
        raise web.HTTPBadRequest(text=f"A search is one line of at most {logs.LONGEST_QUERY} characters.")
    at, since, hit = (ask.number(each, None, MAX_LOG_BYTES) for each in ("at", "since", "hit"))
    found = await asyncio.to_thread(logs.matches, path, query, since or 0) if query else []
    if hit is None and at is None and found:
        hit = found[0].offset
    if hit is None:
        window = logs.read_window(path, at, exactly=at is not None and ask.request.path.endswith(".json"))
    else:
        window = logs.read_window(path, max(0, hit - BEFORE_MATCH_BYTES))
    return {
        **heading,
        "name": name,
        "log": known,
        "running": bool(known and known.running),
        "window": window,
        "window_bytes": logs.WINDOW_BYTES,
        "is_tail": at is None and hit is None,
        "query": query,
        "matches": found,
        "matches_cut": len(found) == logs.MOST_MATCHES,
        "hit_line": None if hit is None else logs.lines_between(path, window.start, hit),
    }
