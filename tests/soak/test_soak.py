import subprocess
import sys
from dataclasses import replace

from tests.soak.launch import SOURCE, soak
from tests.soak.mutations import CALM
from tests.soak.people import EXCUSE_KINDS, KINDS, Mix, People

# Without the faults that must outlast a lease, which the full soak has.
SHORT = Mix(
    kinds=KINDS | {"docs": 20, "collision": 10},
    strikes=("kill a runner", "stop a bot briefly", "stop the store briefly", "fill a runner's disk", "kill a bot"),
    prs_per_strike=2,
    pace=0.4,
    patience=100,
)


async def test_a_short_soak_keeps_every_promise(tmp_path):
    result = await soak(tmp_path / "soak", 1, 10, SHORT)

    assert result["findings"] == []
    assert result["figures"]["merged"] >= 5
    assert result["figures"]["tests run"]
    assert result["faults"].keys() >= {*SHORT.strikes, "webhooks lost", "webhooks doubled"}


async def test_only_valid_prs_are_excused(tmp_path):
    seed, mix = 247, replace(CALM, kinds=dict.fromkeys(EXCUSE_KINDS, 1), patience=200)
    planned_kinds = {kind for kind, _, _ in People(None, None, None, seed, mix).plan(len(EXCUSE_KINDS))}
    assert planned_kinds == EXCUSE_KINDS.keys()

    result = await soak(tmp_path / "soak", seed, len(EXCUSE_KINDS), mix)

    assert result["findings"] == []
    assert result["figures"]["merged as flaky"]


def test_the_oracle_shares_no_code_with_the_product():
    script = "import sys, tests.soak.oracle; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=SOURCE, text=True).split()

    assert "tests" in loaded
    assert {"bot", "handlers", "runners"}.isdisjoint(loaded)
