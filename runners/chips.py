"""The families of Ascend chips, and the words that each tool has for them.

A chip of no family in `NPUS` has a SoC name derived from its own name, so the set of SoCs is open.
"""

import re
from collections.abc import Collection, Iterable

HOST = "host"
"""Stands for a SoC where work runs on an NPU host without a card."""
ANY_NPU = "npu"
OTHER_NPUS = "other"
"""In a list of SoCs, the wildcard for every derived SoC name. Test membership with `includes_soc`."""

# A bare `910` is how npu-smi names A3, and a `910B` with no digit is A1.
_FAMILIES = {
    "A1": r"910(P\w*|[AB])",
    "A2": r"910B\d.*|A2G\d",
    "A3": r"910(_93.*)?",
    "A5": r"950(\D.*)?",
    "310P": r"310P.*",
    "310B": r"310B.*",
}
NPUS = tuple(_FAMILIES)
ALL_NPUS = (*NPUS, OTHER_NPUS)
_SUPPORTED_DEVICES = {
    "Ascend910A": "A1",
    "Ascend910P": "A1",
    "Ascend910B": "A2",
    "Ascend910_93": "A3",
    "Ascend950": "A5",
    "Ascend310P": "310P",
    "Ascend310B": "310B",
}
# The number identifies a generation, except for 910 and 310, which several generations share.
_MODEL_NUMBER = re.compile(r"[39]10(?:[A-Z]|_[0-9]{2})|[1-9][0-9]{2,3}(?![0-9])")
_MODEL_NAME = re.compile(r"(?=[A-Z]+[0-9]|[0-9]{3})[A-Z0-9]{2,14}")


def _strip_brand(chip: str) -> str:
    return chip.removeprefix("Ascend").strip()


def find_known_family(chip: str) -> str | None:
    return next((soc for soc, pattern in _FAMILIES.items() if re.fullmatch(pattern, _strip_brand(chip))), None)


def family(chip: str) -> str | None:
    """The SoC of a chip, named as npu-smi or torch_npu names it. None if `chip` is not a model name, such as `NA`.

    A derived name is the model number (`Ascend960PR_1234` is `960`). A model without one keeps the prefix `Ascend`,
    which distinguishes it from a misspelt family.
    """
    if known := find_known_family(chip):
        return known
    model = _strip_brand(chip).upper()
    if (number := _MODEL_NUMBER.match(model)) and not find_known_family(number[0]):
        return number[0]
    name = _MODEL_NAME.match(model)
    return f"Ascend{name[0]}" if name and not find_known_family(name[0]) else None


def is_derived_soc(soc: str) -> bool:
    return soc not in NPUS and family(soc) == soc


def includes_soc(socs: Collection[str], soc: str) -> bool:
    return soc in socs or (OTHER_NPUS in socs and is_derived_soc(soc))


def select_npus(socs: Collection[str]) -> tuple[str, ...]:
    """The entries of `socs` that denote NPUs, in canonical order and without those that its wildcard includes."""
    derived = [OTHER_NPUS] if OTHER_NPUS in socs else sorted(filter(is_derived_soc, set(socs)))
    return (*(soc for soc in NPUS if soc in socs), *derived)


def _pypto_tag(soc: str) -> str:
    return "950" if soc == "A5" else "910"


def words_for(soc: str) -> list[str]:
    """What a `soc` mark or a `SupportedDevices` decorator says to allow this SoC."""
    if is_derived_soc(soc):
        return [_pypto_tag(soc), *([f"Ascend{soc}", soc] if soc[0].isdigit() else [soc])]
    return [_pypto_tag(soc), *(word for word, named in _SUPPORTED_DEVICES.items() if named == soc)]


def socs_meant(words: Iterable[str]) -> tuple[str, ...]:
    said = set(words)
    candidates = {*ALL_NPUS, *filter(None, map(family, said))}
    return select_npus({soc for soc in candidates if said.intersection(words_for(soc))})
