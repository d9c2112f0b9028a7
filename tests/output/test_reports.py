from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from kapplyx.core.errors import Source
from kapplyx.core.model import Action, FieldChange, Ref, Report, Result
from kapplyx.output.reports import MARKDOWN_LIMIT, junit, markdown
from tests.support import objects as o

NASTY = "``` <img src=x> [a](b) **c** | ]]> &amp; \x00\x1b\ufffe\n```\n# heading `"


def result(action, name="a", **fields):
    return Result(action=action, ref=Ref("", "ConfigMap", "shop", name), api_version="v1", **fields)


NASTY_RESULTS = [
    result(Action.REPLACED, changes=(FieldChange(("data", NASTY), "change", "a", NASTY),), warnings=(NASTY,)),
    result(Action.FAILED, NASTY, error=NASTY, source=Source(NASTY, 3)),
    result(Action.SKIPPED, error="it needs b"),
    result(Action.UNCHANGED),
]


def test_markdown_keeps_text_as_text():
    html = MarkdownIt().render(markdown(Report(NASTY_RESULTS, "test"), False))
    tags = {part.partition(">")[0].split()[0].strip("/") for part in html.split("<")[1:]}
    assert tags == {"h3", "p", "strong", "code", "pre"}
    assert (html.count("<strong>"), html.count("<pre>"), html.count("<h3>")) == (3, 3, 1)


def test_markdown_fits_a_comment_with_failures_first():
    long = result(Action.CREATED, changes=(FieldChange(("data",), "add", new="line\n" * 5000),))
    text = markdown(Report([long] * 100 + [result(Action.FAILED, error="boom")]), True)
    assert len(text) < MARKDOWN_LIMIT + 100 and "boom" in text and "no room" in text


def test_junit_is_well_formed():
    suite = ElementTree.fromstring(junit(Report(NASTY_RESULTS, "test"), False).encode())[0]
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["4", "1", "1"]
    assert "<img src=x>" in suite.find(".//failure").text


@pytest.mark.parametrize(
    ("name", "start"), [("r.md", "### kapplyx: 2 objects"), ("r.xml", "<?xml"), ("summary", "earlier\n###")]
)
def test_a_report_is_written_on_failure_too_and_holds_no_secret(kube, kx, monkeypatch, name, start):
    (kx.folder / name).write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(kx.folder / "summary"))
    kx("apply", o.secret(value="aaa"), o.config_map("Bad"), "--report", kx.folder / name, code=3)
    text = (kx.folder / name).read_text()
    assert text.startswith(start) and "data.password: ***" in text and "YWFh" not in text


@pytest.mark.parametrize("name", ["report.txt", "missing/report.md"])
def test_a_bad_report_name_stops_the_run_before_it_starts(kx, name):
    assert "--report" in kx("apply", o.secret(), "--report", kx.folder / name, code=2).err


def test_github_annotations(kube, kx, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(kx.folder))
    ran = kx.apply("-f", kx.write(o.config_map("Bad"), name="a,b.yaml"), code=3)
    assert ran.result["action"] == "failed"
    assert "\n::error file=a%2Cb.yaml,line=2::configmap/Bad: " in ran.err
    assert (
        "\n::error file=c.yaml,line=2::kind is missing"
        in kx.apply("-f", kx.write({"metadata": {}}, name="c.yaml"), code=2).err
    )
