"""Results as JUnit XML."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

from runners.ledger import Outcome
from runners.protocol import WHOLE_FILE, Result, Status

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _suite(parent: Element, outcome: Outcome, result: Result) -> None:
    path, where = outcome.task.name, outcome.where
    suite = SubElement(parent, "testsuite", name=f"{path} [{where.soc}]", hostname=where.runner)
    for case in result.cases:
        owner, _, name = case.name.rpartition("::") if "[" not in case.name else ("", "", case.name)
        element = SubElement(
            suite, "testcase", classname="::".join(filter(None, [path, owner])), name=name, time=f"{case.seconds:.3f}"
        )
        if case.status is not Status.PASSED:
            tag = "failure" if case.status is Status.FAILED else "skipped"
            SubElement(element, tag, message=case.headline or case.status).text = case.detail
    if result.problem:
        element = SubElement(suite, "testcase", classname=path, name=WHOLE_FILE)
        SubElement(element, "error", type=result.problem, message=result.headline).text = result.detail
    suite.attrib |= {"tests": str(len(suite)), "time": f"{result.seconds:.3f}"}
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))


def to_xml(results: Iterable[tuple[Outcome, Result]]) -> bytes:
    root = Element("testsuites")
    for outcome, result in results:
        _suite(root, outcome, result)
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode", xml_declaration=True)).encode()
