"""A `--report` in JUnit XML, with one test suite a set and one test case an object."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from kapplyx.core.errors import Problem
from kapplyx.core.model import Action, ProjectReport, Report, Result
from kapplyx.output.condensing import Diffs
from kapplyx.output.results import aside, loses_data
from kapplyx.output.terminal import plain, printable

_LINES_AN_OBJECT = 200
_LONGEST_LINE = 500


def junit(report: Report, dry_run: bool) -> str:
    root = ElementTree.Element("testsuites")
    title = "kapplyx dry run" if dry_run else "kapplyx"
    if not isinstance(report, ProjectReport):
        _suite(root, title, report)
        return _document(root)
    for each in report.sets:
        suite = _suite(root, f"{title}: {each.name}", each.report)
        if each.reason:
            case = ElementTree.SubElement(suite, "testcase", classname=each.namespace, name=f"set {each.name}")
            _add_verdict(case, "failure" if each.status == "failed" else "skipped", each.reason)
    return _document(root)


def _add_verdict(case: ElementTree.Element, tag: str, reason: str) -> None:
    ElementTree.SubElement(case, tag, message=_xml(reason.partition("\n")[0])).text = _xml(reason)


def _suite(root: ElementTree.Element, name: str, report: Report) -> ElementTree.Element:
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in (("context", report.context), ("revision", report.revision), ("rollback", report.rollback)):
        if value:
            ElementTree.SubElement(properties, "property", name=key, value=_xml(str(value)))
    for result in report.results:
        case = ElementTree.SubElement(suite, "testcase", classname=result.ref.namespace or "cluster")
        case.set("name", _xml(str(result.ref)))
        if result.source:
            case.attrib |= {"file": _xml(result.source.file), "line": str(result.source.line)}
        if result.action == Action.SKIPPED or result.error:
            reason = result.error or "; ".join(result.warnings)
            _add_verdict(case, "skipped" if result.action == Action.SKIPPED else "failure", reason)
        action = result.action + aside(["holds data"] * loses_data(result))
        ElementTree.SubElement(case, "system-out").text = _xml(
            "\n".join([action + aside([result.template] if result.template else []), *_details(result)])
        )
    return suite


def problems_as_junit(title: str, found: Sequence[Problem]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="kapplyx")
    for number, (message, source) in enumerate(found, 1):
        # The number keeps the names distinct, since CI systems merge test cases that share a name.
        case = ElementTree.SubElement(suite, "testcase", classname=title, name=_xml(f"{number}. {source or 'error'}"))
        if source:
            case.attrib |= {"file": _xml(source.file), "line": str(source.line)}
        _add_verdict(case, "failure", message)
    return _document(root)


def _document(root: ElementTree.Element) -> str:
    for suite in root:
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            suite.set(total, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _details(result: Result) -> list[str]:
    diffs = Diffs([], whole=True, two_sided=True)
    lines = [f"! {line}" for note in filter(None, (result.error, *result.warnings)) for line in note.split("\n")]
    lines += (plain(line)[:_LONGEST_LINE] for line in diffs.lines(result, diffs.own_changes(result)))
    if len(lines) > _LINES_AN_OBJECT:
        lines[_LINES_AN_OBJECT:] = [f"  ... {len(lines) - _LINES_AN_OBJECT} more lines"]
    return lines


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "?", "\n".join(map(printable, text.split("\n"))))
