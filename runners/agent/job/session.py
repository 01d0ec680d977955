"""Choosing which of a file's tests this process runs, and reporting on them as they go."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .disabled import DisabledTests
from .failures import ANSI_ESCAPE, Signer, limit_signatures
from .needs import Case, needs_of
from .trail import Trail

WHOLE_FILE = "(file)"
NAME_LENGTH, HEADLINE_LENGTH, DETAIL_LENGTH = 500, 300, 2000
MAX_SECONDS = 1e7
MAX_MARK_WORDS, MAX_LABEL_LENGTH = 16, 100
EXPECTED_FAILURE = "Expected to fail."
SUM_SECONDS = 60
NAMES_AT_ONCE = 20
"""The runner refuses a long event."""


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def test_name(name: str) -> str:
    name = _encodable(name)
    if len(name) <= NAME_LENGTH:
        return name
    return f"{name[: NAME_LENGTH - 20]}...{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _clamp_seconds(seconds: float) -> float:
    """A test that freezes or moves the clock has a meaningless duration."""
    return seconds if 0 <= seconds <= MAX_SECONDS else 0


def _batches(names: list[str]) -> Iterator[list[str]]:
    """At least one."""
    return (names[start : start + NAMES_AT_ONCE] for start in range(0, len(names) or 1, NAMES_AT_ONCE))


class Session:
    def __init__(self, spec: dict[str, Any], trail: Trail) -> None:
        self.spec, self._trail, self.signer = spec, trail, Signer(spec)
        # Tests patch the standard library, and fork.
        self._write, self._encode, self._getpid, self._pid = os.write, json.JSONEncoder().encode, os.getpid, os.getpid()
        self._disabled = DisabledTests(spec["disabled_tests"], spec["chip"]) if spec["disabled_tests"] else None
        self.following = False
        """A test runner is at work. Any that a test starts for itself is not ours to report."""
        self._done, self._named = set(spec["done"]), set(spec["tests"])

    def emit(self, event: str, **facts: Any) -> None:
        line = (self._encode({"event": event, **facts}) + "\n").encode()
        while line and self._getpid() == self._pid:
            line = line[self._write(self.spec["report"], line) :]

    def get_relative_path(self, path: Path) -> str:
        """Return `path` from the checkout's root, with backslash escapes for bytes that are not UTF-8."""
        return os.fsencode(os.path.relpath(path, self.spec["root"])).decode(errors="backslashreplace")

    def _texts(self, headline: str, detail: str) -> dict[str, str]:
        headline, detail = (
            ANSI_ESCAPE.sub("", _encodable(text)).replace(self.spec["root"] + "/", "").strip()
            for text in (headline, detail)
        )
        return {"headline": headline.partition("\n")[0][:HEADLINE_LENGTH], "detail": detail[-DETAIL_LENGTH:]}

    def result(
        self,
        name: str,
        status: str,
        seconds: float = 0,
        phase: str = "",
        headline: str = "",
        detail: str = "",
        signatures: Sequence[str] = (),
    ) -> None:
        facts: dict[str, Any] = {"name": test_name(name), "status": status, "seconds": _clamp_seconds(seconds)}
        facts.update(phase=str(phase)[:MAX_LABEL_LENGTH], signatures=limit_signatures(signatures))
        self.emit("result", result={**facts, **self._texts(headline, detail)})

    def preparing(self, names: list[str]) -> None:
        for batch in _batches(names):
            self.emit("preparing", planned=batch)

    def uncollectable(self, headline: str, detail: str, signatures: Sequence[str] = ()) -> None:
        self.emit("uncollectable", **self._texts(headline, detail), signatures=signatures)

    def report_abort(self, headline: str, signatures: Sequence[str]) -> None:
        self.emit("aborted", **self._texts(headline, ""), signatures=signatures)

    def _is_mine(self, case: Case, cards: int) -> bool:
        spec, owner = self.spec, case.name.partition("::")[0]
        if case.name in self._done or owner in spec["other_than"] or (spec["classes"] and owner not in spec["classes"]):
            return False
        if self._named:
            return not self._named.isdisjoint([case.name, WHOLE_FILE, f"{case.name.partition('[')[0]}[*]"])
        return spec["words"] is None or cards == spec["cards"]

    def _has_unseen_tests(self, cases: list[Case]) -> bool:
        """Without a card, tests that are made for each device do not come into being."""
        written = re.findall(r"def (test\w*)", Path(self.spec["file"]).read_text(encoding="utf-8", errors="replace"))
        return not set(written) <= {case.method for case in cases}

    def choose(self, cases: list[Case]) -> set[str]:
        spec, planned, passed_over = self.spec, list[Any](), list[Any]()
        listed = {
            case.name: needs_of(case, spec["file"], spec["fewest_cards"], spec["generic_apart"]) for case in cases
        }
        for case in cases:
            needs = listed[case.name]
            needs.update({key: True for key in ("is_deselected", "always_xfails") if getattr(case, key)})
            needs["seconds"] = _clamp_seconds(needs.get("seconds", 0))
            if case.owner:
                self._trail.say(f"c{_encodable(case.owner.__name__)}")
            if self._disabled and self._disabled.covers(case.owner, case.method):
                # A disabled test must not make the file wait for cards or chips.
                needs.update(cards=min(needs["cards"], spec["fewest_cards"]), words=None)
                outcome = ("disabled", "It is on the list of disabled tests.")
            elif spec["words"] and needs["words"] is not None and set(needs["words"]).isdisjoint(spec["words"]):
                outcome = ("elsewhere", f"It is for {', '.join(needs['words'])}.")
            else:
                outcome = ("skipped", "The repository's pytest settings deselect it.") if case.hidden else ("", "")
            if self._is_mine(case, needs["cards"]):
                (passed_over if outcome[0] else planned).append((case.name, *outcome))
        if spec["cards"] == 0 and self._has_unseen_tests(cases):
            listed[WHOLE_FILE] = {"cards": spec["fewest_cards"]}
        chosen = {name for name, _, _ in planned}
        for needs in listed.values():
            if needs.get("words"):
                needs["words"] = [_encodable(word)[:MAX_LABEL_LENGTH] for word in needs["words"][:MAX_MARK_WORDS]]
        for batch in _batches(list(listed)):
            self.emit(
                "listed", listed={name: listed[name] for name in batch}, planned=sorted(chosen.intersection(batch))
            )
        for name, status, why in passed_over:
            self.result(name, status, headline=why)
        return chosen

    def poisoned(self) -> bool:
        """After a fatal error, every operator in the process does nothing and returns garbage."""
        torch: Any = sys.modules.get("torch")
        npu = getattr(sys.modules.get("torch_npu"), "npu", None)
        if not npu or not self.spec["words"] or not npu.is_initialized():
            return False
        sums = []

        def add_up() -> None:
            sums.append(torch.ones(4, device="npu:0").sum().item())

        thread = threading.Thread(target=add_up, daemon=True)
        thread.start()
        thread.join(SUM_SECONDS)
        if sums != [4]:
            self.emit("poisoned")
        return sums != [4]
