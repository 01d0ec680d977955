"""SoC names, for the known families and for chips that no release has listed."""

import pytest

from bot.testing import history
from runners import chips
from runners.protocol import Need
from runners.settings import TestSettings, soc_named


@pytest.mark.parametrize(
    ("chip", "soc"),
    [
        ("Ascend960", "960"),
        ("Ascend 960PR", "960"),
        ("Ascend960DT_9681", "960"),
        ("970X", "970"),
        ("Ascend9500", "9500"),
        ("Ascend910D2", "910D"),
        ("Ascend910_9599", "910_95"),
        ("310", "310"),
        ("X1_a", "AscendX1"),
    ],
)
def test_unknown_chip_gets_a_soc_that_rules_and_marks_can_name(chip, soc):
    assert chips.family(chip) == soc == soc_named(soc.lower())
    assert chips.socs_meant([chips.words_for(soc)[-1]]) == (soc,)
    assert chips.includes_soc(chips.ALL_NPUS, soc)


@pytest.mark.parametrize("socs", [960, "960", [960], ["Ascend960"], ["ascend960pr"]])
def test_rules_accept_each_spelling_of_a_derived_soc(socs):
    assert TestSettings(socs=socs).socs == ("960",)


@pytest.mark.parametrize("word", ["A22", "A4", "96", "Ascend96", "910B", "950", "Ascend", "other", "npu", "host", ""])
def test_misspelt_soc_is_an_error_that_lists_the_valid_names(word):
    with pytest.raises(ValueError, match=r"not a SoC.*A2.*dukou devices"):
        soc_named(word)


@pytest.mark.parametrize(
    ("words", "socs"),
    [
        (["Ascend960"], ("960",)),
        (["960", "950"], ("A5", "960")),
        (["910", "960"], ("A1", "A2", "A3", "310P", "310B", "other")),
        (["Ascend910A", "Ascend910P"], ("A1",)),
        (["910B", "Ascend910b", "Ascend910B3", "A5", "other", "96"], ()),
    ],
)
def test_marks_resolve_to_socs(words, socs):
    assert chips.socs_meant(words) == socs


def test_wildcard_includes_only_derived_socs():
    assert [soc for soc in ("A5", "cpu", "host", "npu", "960") if chips.includes_soc(["other"], soc)] == ["960"]


@pytest.mark.parametrize(
    ("stored_socs", "expected"),
    [('"A1","A2","A3","A5","310P","310B"', True), ('"A1","A2","A3","310P","310B"', True), ('"A2","A3"', False)],
)
def test_needs_stored_as_a_closed_list_extend_to_derived_socs(stored_socs, expected):
    need = Need.model_validate_json(f'{{"cards":1,"socs":[{stored_socs}]}}')
    assert chips.includes_soc(history._add_soc_wildcard(need).socs, "960") is expected
