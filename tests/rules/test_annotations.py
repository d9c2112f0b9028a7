import pytest

from kapplyx import InputError, load_manifests, readiness_of
from kapplyx.rules.annotations import findings
from tests.support import objects as o

STATUS = {
    "observedGeneration": 2,
    "phase": "Running",
    "synced": True,
    "shards": [{"name": "a", "up": 1}, {"name": "b", "up": 0}, {"name": "c"}],
    "conditions": [
        {"type": "Ready", "status": "False"},
        {"type": "Available", "status": "True"},
        {"type": "Old", "status": "True", "observedGeneration": 1},
    ],
}


def widget(key, value, generation=2):
    body = o.make("example.com/v1", "Widget", "a", annotations={f"kapplyx/{key}": value}, status=STATUS)
    return o.edited(body, {"metadata": {"generation": generation}})


def templated(key, value):
    return o.edited(o.deployment(), {"spec": {"template": {"metadata": {"annotations": {f"kapplyx/{key}": value}}}}})


@pytest.mark.parametrize(
    ("value", "detail"),
    [
        ("status.phase=Running", ""),
        (".status.phase = Running", ""),
        ("status.synced=true", ""),
        ("status.shards[name=a].up=1", ""),
        ("status.shards[1].up=0", ""),
        ("condition=available", ""),
        ("condition=Ready=false", ""),
        ("status.phase=Done", "status.phase is Running, not Done"),
        ("status.shards[*].up=1", "status.shards[*].up is 0, not 1"),
        ("status.absent[*]=1", "status.absent[*] is not 1"),
        ("condition=Available=False", "Available is True"),
        ("condition=Absent=False", "no Absent condition yet"),
        ("condition=Old", "its controller has not seen this version yet"),
    ],
)
def test_ready_when_replaces_the_rule_of_the_kind(value, detail):
    assert findings(widget("ready-when", value)) == ([], [])
    assert readiness_of(widget("ready-when", value)) == (not detail, False, detail)


def test_ready_when_does_not_trust_the_status_of_an_earlier_generation():
    assert "not seen" in readiness_of(widget("ready-when", "status.phase=Running", generation=3)).detail


def test_ready_when_does_not_show_the_data_of_a_secret():
    secret = o.make("v1", "Secret", "a", annotations={"kapplyx/ready-when": "data.a=b"}, data={"a": "hidden"})
    assert readiness_of(secret).detail == "data.a is not b"


def test_what_is_not_awaited_is_ready():
    assert readiness_of(widget("wait", "false")) == (True, False, "")
    assert not readiness_of(widget("wait", "true")).ready


UNCLEAR = ["", "Running", "status.phase=", "status.phase==A", "status.phase!=A", "{.status.phase}=A", "a..b=c"]
UNCLEAR += ["condition=", "condition=Ready=maybe", "status.conditions[type=Ready].status=True"]


@pytest.mark.parametrize(
    "body",
    [*(widget("ready-when", value) for value in UNCLEAR), widget("wait", "no"), templated("simulate", "explode")],
)
def test_a_value_that_is_not_understood_is_an_error(body):
    ((_, message),), warnings = findings(body)
    assert "is not understood; write" in message and not warnings


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (widget("paused", "never"), "is ignored"),
        (widget("recreate", "True"), "is ignored"),
        (widget("paused", "yes"), "is ignored"),
        (widget("readywhen", "a=b"), "the nearest is kapplyx/ready-when"),
        (templated("simulat", "crash"), "the nearest is kapplyx/simulate"),
        (widget("simulate", "crash"), "put it on a Pod or a Pod template"),
        (templated("wait", "false"), "put it on the object's own metadata"),
    ],
)
def test_warnings(body, text):
    errors, ((_, message),) = findings(body)
    assert text in message and not errors


@pytest.mark.parametrize(
    "body",
    [
        widget("fields", "v1:0"),
        widget("incarnation", "1"),
        widget("prune", "False"),
        templated("simulate", "crash"),
        o.make("v1", "Pod", "a", annotations={"kapplyx/simulate": "crash", "kapplyx/wait": "false"}),
    ],
)
def test_sound_annotations_have_no_findings(body):
    assert findings(body) == ([], [])


MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\n    {}\n"


def test_loading_gives_the_file_and_line(tmp_path):
    file = tmp_path / "a.yaml"
    file.write_text(MANIFEST.format("kapplyx/wait: never"))
    with pytest.raises(InputError, match=r"a\.yaml:6: kapplyx/wait"):
        load_manifests(file)
    file.write_text(MANIFEST.format("kapplyx/paused: never"))
    with pytest.warns(Warning, match=r"a\.yaml:6: kapplyx/paused"):
        assert load_manifests(file)
