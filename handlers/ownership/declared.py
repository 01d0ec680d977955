"""The `modules` of our own rules."""

from dataclasses import replace

from handlers.files.layers import Origin
from handlers.ownership.model import Ownership, PatternOwnership, Team, root_name, subtree
from handlers.ownership.patterns import EVERYTHING, specificity
from handlers.ownership.people import Person
from handlers.rules import Rules


def declared_ownership(repo: str, rules: Rules, origin: Origin) -> Ownership:
    modules = {EVERYTHING: Team(origin.layer.path, origin.line("modules")).module(EVERYTHING, rules)}
    for number, rule in enumerate(rules.modules):
        committers, reviewers = (frozenset(map(str.lower, logins)) for logins in (rule.committers, rule.reviewers))
        for index, path in enumerate(rule.paths):
            team = Team(origin.layer.path, origin.line("modules", number, "paths", index), committers, reviewers)
            modules[path] = replace(
                team.module(path, rules),
                lgtm_need=rule.lgtm_need_nums or rules.lgtm_need_nums,
                approve_need=rule.approve_need_nums or rules.approve_need_nums,
            )
    root = replace(modules.pop(EVERYTHING), name=root_name(repo))
    people = [Person(login) for rule in rules.modules for login in (*rule.committers, *rule.reviewers)]
    claims = [subtree(modules[path]) for path in sorted(modules, key=specificity, reverse=True)]
    return PatternOwnership(claims, Ownership(root, people))
