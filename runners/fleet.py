"""The runners that are connected, and which of them could take a piece of work."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from runners.baseline import EnvironmentSample
from runners.chips import HOST, NPUS, OTHER_NPUS, includes_soc
from runners.protocol import Offer, Slot, Wire
from runners.report import Lack, Wait
from runners.scheduling import groups
from runners.settings import CPU


class Runner(Wire):
    offer: Offer
    since: float
    serial: int
    replaced: tuple[str, ...] = ()
    """The last few sessions that had its id."""


@dataclass(frozen=True, slots=True)
class Rack:
    """One runner's slots of one SoC."""

    name: str
    offer: Offer
    soc: str
    slots: tuple[Slot, ...]

    @property
    def dies_per_card(self) -> int:
        return 2 if self.soc == "A3" else 1

    def fits(self, cards: int, *, now: bool = False) -> bool:
        places = groups(len(self.slots), cards, self.dies_per_card)
        return any(not (now and any(self.slots[position].trouble for position in group)) for group in places)


class Request(NamedTuple):
    environment: str
    socs: tuple[str, ...]
    cards: int


def list_named_socs(socs: Iterable[str]) -> tuple[str, ...]:
    """Return the SoCs to name in a report. It is empty for any NPU."""
    named = tuple(soc for soc in socs if soc not in (HOST, OTHER_NPUS))
    return () if set(named) >= set(NPUS) else named


class Fleet:
    def __init__(self, runners: Iterable[Runner], retired: Iterable[str] = ()) -> None:
        self._runners, self.retired = list(runners), frozenset(retired)
        """Fingerprints that no run waits for."""
        self.racks: dict[str, Rack] = {}
        self._serving: dict[Request, list[Rack] | Wait] = {}
        for offer in (runner.offer for runner in self._runners):
            for soc in dict.fromkeys(slot.soc for slot in offer.slots):
                slots = tuple(sorted((slot for slot in offer.slots if slot.soc == soc), key=lambda slot: slot.id))
                self.racks[f"{offer.id}/{soc}"] = Rack(f"{offer.id}/{soc}", offer, soc, slots)

    def serving(self, request: Request) -> list[Rack] | Wait:
        """The racks that could run it, or why none can."""
        if request not in self._serving:
            self._serving[request] = self._find(request)
        return self._serving[request]

    def _find(self, request: Request) -> list[Rack] | Wait:
        socs = list_named_socs(request.socs)
        if not (racks := [rack for rack in self.racks.values() if includes_soc(request.socs, rack.soc)]):
            only_cpu = bool(self.racks) and all(rack.soc == CPU for rack in self.racks.values())
            return Wait(lack=Lack.NPU if only_cpu and not socs else Lack.SOC, socs=socs)
        if not (racks := [rack for rack in racks if request.environment in rack.offer.environments]):
            return Wait(lack=Lack.ENVIRONMENT, socs=socs, word=request.environment)
        if not (large := [rack for rack in racks if rack.fits(request.cards)]):
            most = max(len(rack.slots) for rack in racks)
            return Wait(lack=Lack.CARDS, socs=socs, cards=request.cards, most=most)
        return [rack for rack in large if rack.fits(request.cards, now=True)] or Wait(lack=Lack.HEALTH, socs=socs)

    def list_environments(self, environment: str, soc: str) -> list[EnvironmentSample]:
        """Return each fingerprint that runners with `soc` offer for `environment`."""
        offers = (rack.offer for rack in self.racks.values() if rack.soc == soc and not rack.offer.draining)
        names = {o.environments[environment].fingerprint: o.name for o in offers if environment in o.environments}
        return [EnvironmentSample(soc=soc, fingerprint=each, runner=names[each]) for each in sorted(names)]

    def slots(self, socs: Iterable[str]) -> int:
        wanted = set(socs)
        return sum(len(rack.slots) for rack in self.racks.values() if includes_soc(wanted, rack.soc))

    def upgraded(self, environment: str, soc: str, fingerprint: str, ran_at: float) -> bool:
        """No runner offers the fingerprint now, and one has come, or come back, with another since it was used."""
        offered = [
            (runner.offer.environments[environment].fingerprint, runner.since)
            for runner in self._runners
            if environment in runner.offer.environments and not runner.offer.draining
            if f"{runner.offer.id}/{soc}" in self.racks
        ]
        return all(other != fingerprint for other, _ in offered) and any(since > ran_at for _, since in offered)
