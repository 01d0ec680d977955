"""A community repository: finding a repository's SIG, and who owns the community's own files."""

import re
from collections.abc import Mapping
from posixpath import basename, dirname

from handlers.files.findings import BrokenFile, Finding, error, only_warnings
from handlers.files.kinds import Kind, kind_of
from handlers.ownership.model import Claim, Ownership, PatternOwnership, Team, subtree
from handlers.ownership.patterns import WILDCARD
from handlers.ownership.people import Person
from handlers.ownership.sig_files import OrgInfo, SigInfo, read_org_info, read_shared_config, read_sig_info
from handlers.ownership.sig_levels import sig_ownership
from handlers.rules import Rules


def is_above(file: str, path: str) -> bool:
    folder = dirname(file)
    return not folder or path.startswith(f"{folder}/")


class Community:
    def __init__(self, files: Mapping[str, bytes], forge_kind: str | None) -> None:
        self._files = files
        self._forge_kind = forge_kind
        self._paths: dict[Kind | None, list[str]] = {kind: [] for kind in (*Kind, None)}
        for path in sorted(files):
            self._paths[kind_of(path)].append(path)
        self.sigs = {path: read_sig_info(path, files[path], forge_kind) for path in self._paths[Kind.SIG_INFO]}

    def sigs_of(self, repo: str, warnings: list[Finding]) -> list[SigInfo]:
        """A broken file counts against the repositories that it names, and those that no other file lists."""
        name = repo.lower()
        listing = [reading for reading in self.sigs.values() if reading.content and name in reading.content.groups]
        only_warnings(
            finding
            for path, reading in self.sigs.items()
            if reading.content is None and (not listing or self._mentions(path, name))
            for finding in reading.findings
        )
        sigs = [reading.use(warnings) for reading in listing]
        only_warnings(finding for sig in sigs for finding in sig.errors[name])
        if len(sigs) > 1 and not all(sig.adds_up for sig in sigs):
            # Otherwise one SIG's maintainers could take another's repository by editing their own file.
            raise BrokenFile(
                error(sig.path, sig.groups[name][0].team.line, "two_sigs", repo=repo, other=other.path)
                for sig, other in zip(sigs, sigs[1:] + sigs[:1], strict=True)
            )
        return sigs

    def ownership(
        self, repo: str, branch: str, rules: Rules, sigs: list[SigInfo], warnings: list[Finding]
    ) -> Ownership:
        sig = sigs[0]
        shared = [
            read_shared_config(path, self._files[path], self._forge_kind).use(warnings)
            for path in self._above(Kind.SHARED_CONFIG, sig.path)
        ]
        needs_maintainers = not sig.adds_up and not all(group.lists_committers for group in sig.groups[repo.lower()])
        try:
            org = self._org_of(sig.path, warnings if needs_maintainers else [])
        except BrokenFile:
            if needs_maintainers:
                raise
            org = None
        maintainers = _maintainers(org, sig.path, sig.name).committers
        people = [person for each in sigs for person in each.people] + list(org.people if org else ())
        people += [person for file in shared for person in file.people]
        return sig_ownership(repo, branch, rules, sigs, [file.level for file in shared], maintainers, people)

    def guarding_itself(self, rest: Ownership, rules: Rules, warnings: list[Finding]) -> Ownership:
        """In the community repository, `org-info.yaml` is the committee's, and a SIG's file its maintainers'."""
        claims: list[Claim] = []
        people: list[Person] = []

        def claim(path: str, team: Team) -> None:
            if path and team.committers and not WILDCARD.search(path):
                claims.append(subtree(team.module(path, rules)))

        for path in self._paths[Kind.ORG_INFO]:
            org_info = read_org_info(path, self._files[path], self._forge_kind).use(warnings)
            claim(path, org_info.tc_members)
            people += org_info.people
        for path, reading in self.sigs.items():
            org = self._org_of(path, [])
            sig = reading.content if org else reading.use([])
            team = _maintainers(org, path, sig.name if sig else "")
            if sig and sig.adds_up:
                members = sig.maintainers | (sig.team.committers if rules.counting == "label" else frozenset())
                team = Team(path, 1, members)
                people += sig.people
            claim(dirname(path) if rules.counting == "label" else path, team)
        return PatternOwnership(sorted(claims, key=lambda claim: -len(claim.module.name)), rest, people)

    def _mentions(self, path: str, repo: str) -> bool:
        # Without its NUL bytes, ASCII saved as UTF-16 can be searched.
        text = self._files[path].replace(b"\0", b"").lower()
        return re.search(rb"(?<![\w.-])%s(?:\.git)?(?![\w.-])" % re.escape(repo.encode()), text) is not None

    def _above(self, kind: Kind, sig_path: str) -> list[str]:
        """The outermost first."""
        return sorted((path for path in self._paths[kind] if is_above(path, sig_path)), key=len)

    def _org_of(self, sig_path: str, warnings: list[Finding]) -> OrgInfo | None:
        paths = self._above(Kind.ORG_INFO, sig_path)
        return read_org_info(paths[-1], self._files[paths[-1]], self._forge_kind).use(warnings) if paths else None


def _maintainers(org: OrgInfo | None, sig_path: str, sig_name: str) -> Team:
    teams = org.maintainers if org else {}
    return teams.get(basename(dirname(sig_path)).lower()) or teams.get(sig_name.lower()) or Team(sig_path)
