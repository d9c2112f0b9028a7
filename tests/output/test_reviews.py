"""What a reviewer reads: the Markdown report and the condensed diff."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kapplyx import Action, FieldChange, Ref, Report, Result, Source
from kapplyx.compare import differences
from kapplyx.output.markdown import LIMIT, markdown
from kapplyx.output.results import text_lines
from kapplyx.output.terminal import plain
from tests.support import objects as o


def replaced(old, new):
    changes = tuple(differences(old, new))
    return Result(
        action=Action.REPLACED, ref=Ref.of(new), api_version="v1", source=Source("a.yaml", 1), changes=changes
    )


def text(*results, verbose=False):
    return "\n".join(map(plain, text_lines(results, dry_run=True, changes=True, verbose=verbose, unchanged=False)))


def sized(name, keys):
    changes = tuple(FieldChange(("data", f"k{n}"), "change", "a" * 80, "`b`" * 30) for n in range(keys))
    return Result(action=Action.REPLACED, ref=Ref("", "ConfigMap", "shop", name), api_version="v1", changes=changes)


@settings(max_examples=15)
@given(st.lists(st.sampled_from([1, 2, 400]), max_size=12), st.sampled_from([0, 130, 900]))
def test_large_objects_crowd_out_no_small_one(sizes, small):
    results = [*(sized(f"large-{n}", size) for n, size in enumerate(sizes)), *(sized(f"c{n}", 1) for n in range(small))]
    report = markdown(Report((*results, replaced(o.deployment(), o.deployment(image="app:2")))), True)
    assert len(report) <= LIMIT and all(f"|`{each.ref}`|" in report for each in results)
    assert '+   spec.template.spec.containers[name=app].image: "app:2"' in report
    assert report.count("<details>") == report.count("</details>") and report.count("```") % 2 == 0


def test_a_table_that_cannot_fit_says_so():
    report = markdown(Report(tuple(sized(f"c{n}", 1) for n in range(5000))), True)
    assert len(report) <= LIMIT and "more, for which there is no room" in report


def test_what_is_dangerous_comes_before_the_table():
    role = o.make(o.RBAC, "Role", "a|b</code>", rules=[{"verbs": ["get"], "resourceNames": ["one"]}])
    results = (
        replaced(role, {**role, "rules": [{"verbs": ["get"]}]}),
        replaced(
            narrow := o.make(o.RBAC, "Role", "narrow", rules=[{"verbs": ["get", "list"]}]),
            {**narrow, "rules": [{"verbs": ["get"]}]},
        ),
        replaced(o.deployment(), o.deployment(image="app:2")),
        replaced(o.deployment("scaled"), o.deployment("scaled", spec={"replicas": 2})),
        Result(action=Action.CREATED, ref=Ref.of(o.job()), api_version="v1", hook=("pre-upgrade",)),
        Result(action=Action.PRUNED, ref=Ref.of(o.claim("x")), api_version="v1"),
        *(Result(action=Action.SKIPPED, ref=Ref.of(o.secret(n)), api_version="v1", error="one cause") for n in "ab"),
    )
    report = markdown(Report(results), True)
    assert report.partition("|Action")[0].strip().split("\n")[2:] == [
        "- **pruned** `persistentvolumeclaim/data` (**holds data**)",
        "- **Restarts Pods:** `deployment.apps/web`",
        "- **Runs hooks:** `job.batch/migrate`",
        "- **May widen RBAC:** `role.rbac.authorization.k8s.io/a|b</code>`",
        "- **Skipped:** `one cause`: `secret/a`, `secret/b`",
    ]
    assert "/a\\|b</code>`|" in report and "a|b&lt;/code&gt;" in report and report.count("one cause") == 1


def test_a_label_that_changes_everywhere_is_said_once():
    results = [replaced(*(o.config_map(f"c{n}", labels={"chart": v}) for v in "12")) for n in range(6)]
    results.append(replaced(*(o.config_map("odd", labels={"chart": v}) for v in "13")))
    assert '~ metadata.labels.chart: "1" -> "2"  (in 6 objects)' in text(*results)
    assert (text(*results).count("labels.chart"), text(*results, verbose=True).count("labels.chart")) == (2, 7)
    assert markdown(Report(tuple(results)), True).count("labels.chart") == 4


def test_so_is_an_annotation_such_as_helms_in_a_takeover():
    marks = {"meta.helm.sh/release-name": "db"}
    results = [replaced(o.config_map(f"c{n}", annotations=marks), o.config_map(f"c{n}")) for n in range(6)]
    assert text(*results).count("release-name") == 1 and "(in 6 objects)" in text(*results)


def fields(**properties):
    return {"type": "object", "properties": properties} if properties else {"type": "object"}


TEXT = {"type": "string", "description": "Old words."}


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        (fields(a=TEXT, b=TEXT), fields(a={"type": "string"}), ["spec.b"]),
        (fields(a=TEXT, b=TEXT), fields(), ["spec.a", "spec.b"]),
        (fields(properties=fields(items=TEXT, a=TEXT)), fields(properties=fields(a=TEXT)), ["spec.properties.items"]),
        (fields(a={"items": fields(b=TEXT, c=TEXT)}), fields(a={"items": fields(c=TEXT)}), ["spec.a[*].b"]),
        (fields(description=TEXT), fields(description={"type": "string"}), []),
    ],
)
def test_a_schema_is_counted_and_what_it_loses_is_named(old, new, lost):
    result = replaced(o.crd("x", spec=old, versions=("v1", "v2")), o.crd("x", spec=new))
    named = [line.removeprefix("  - loses ") for line in text(result).split("\n") if "loses" in line]
    assert named == [*(f"the field {each} of v1" for each in lost), "the version v2"]
    assert "Old words" not in text(result) and "Old words" in text(result, verbose=True)
