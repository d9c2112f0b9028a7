import base64
import json

import pytest

from kapplyx.rules.redact import MASK, Masker, masked
from tests.support import objects as o

OLD, NEW = "planted-old-value", "planted-new\nvalue-two"


def assert_hidden(ran, kube=None):
    for text in ("planted", "value-two", base64.b64encode(b"planted-").decode()[:8], *([kube.token] if kube else [])):
        assert text not in ran.out + ran.err


def test_the_mask_cannot_be_applied():
    with pytest.raises(ValueError):
        base64.b64decode(MASK, validate=True)


def test_only_secrets_are_masked():
    assert masked(o.config_map()) == o.config_map()
    secret = o.secret(annotations={"copy": '{"password": "first-password"}', "plain": "hello"})
    assert masked(secret) == o.secret(value=MASK, annotations={"copy": MASK, "plain": "hello"})


def test_a_short_value_is_masked_only_as_a_word():
    assert Masker(o.secret(value="a")).text('invalid value "a"') == f'invalid value "{MASK}"'


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_command_prints_a_value(kube, kx, form):
    kube.kubectl("apply", "-f", "-", stdin=o.make("v1", "Secret", "login", stringData={"password": OLD, "gone": OLD}))
    given = (o.secret(value=NEW), o.secret("new", NEW), "-v", "-o", form)
    for command in (["diff"], ["apply", "--diff", "--dry-run"], ["apply", "--diff"]):
        ran = kx(*command, *given, code=None)
        assert_hidden(ran, kube)
        assert MASK in ran.out and "password" in ran.out


@pytest.mark.parametrize("form", ["table", "wide", "name", "json", "yaml"])
def test_list_prints_no_value(kube, kx, form):
    kube.kubectl("apply", "-f", "-", stdin=o.secret(value=OLD))
    ran = kx("list", "-v", "secrets", "--show-labels", "-o", form)
    assert "login" in ran.out
    assert_hidden(ran, kube)


def test_show_secrets(kube, kx):
    encoded = base64.b64encode(OLD.encode()).decode()
    assert encoded in kx("apply", "--diff", "--show-secrets", o.secret(value=OLD)).out
    assert encoded in kx("list", "secrets", "-o", "json", "--show-secrets").out


def test_a_servers_error_or_warning_is_scrubbed(kube, proxy, kx):
    def echo(each):
        if each.method == "POST":
            return 400, {"Warning": f'299 - "saw {OLD}"'}, {"message": f"refused {json.dumps(each.body)} {OLD}"}
        return None

    proxy.inject(echo)
    ran = kx.apply(o.secret(value=OLD), "-v", code=3)
    assert "refused" in ran.err and "saw" in ran.err
    assert_hidden(ran, kube)


@pytest.mark.parametrize(
    "line",
    [
        'p: "planted',
        "p: planted: x",
        "p: *planted",
        "p: !planted!x y",
        "p: !!int planted",
        "p: [planted",
        "p: @planted",
        'p: "\\planted"',
        "p: {a: b:planted, *planted}",
        "p: [planted]",
        "p: planted\n    q: 1",
        "p: planted\x00",
        "- planted",
    ],
)
def test_a_parsers_error_quotes_no_value(kx, line):
    file = kx.folder / "secret.yaml"
    file.write_text(f"apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData:\n  {line}\n")
    ran = kx("apply", "-v", "-f", file, code=2)
    assert f"{file}:" in ran.err
    assert_hidden(ran)


def test_a_bug_prints_no_value(kx, monkeypatch):
    def crash(*_):
        raise KeyError(OLD)

    monkeypatch.setattr("kapplyx.manifests.checks.findings", crash)
    ran = kx("apply", o.secret(), code=70)
    assert "KeyError" in ran.err
    assert_hidden(ran)
