"""No card is leased twice. Each runner has one, and each test logs from when to when its process had lived."""

from itertools import pairwise

from tests.soak.oracle.evidence import Finding


def never_shared(evidence):
    for first, second in pairwise(sorted(evidence.runs, key=lambda run: (run["runner"], run["span"]))):
        if first["runner"] == second["runner"] and second["span"][0] < first["span"][1]:
            yield Finding("cards", f"{first['test']} and {second['test']} shared the card of {first['runner']}")
