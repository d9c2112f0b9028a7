import base64
import html
import json
import random
import time
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kapplyx.rules.masking.redact import MASK, Masker, masked
from tests.support import objects as o
from tests.support.admission import deny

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


def go_json(text):
    return json.dumps(text)[1:-1].replace("&", "\\u0026").replace("<", "\\u003c")


SPELLINGS = {
    "plain": str,
    "Go's JSON": go_json,
    "JSON in JSON": lambda text: go_json(go_json(text)),
    "Python's bytes": lambda text: repr(text.encode())[2:-1],
    "a URL's path": lambda text: quote(text, safe="+"),
    "a URL's query": quote_plus,
    "HTML": html.escape,
    "HTML in JSON": lambda text: go_json(html.escape(text)),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "Go's bytes": lambda text: " ".join(map(str, text.encode())),
    "Go's syntax": lambda text: ", ".join(map(hex, text.encode())),
}


@given(st.text("xz9&<\"'\\/%+ \né😀", max_size=12), st.sampled_from(sorted(SPELLINGS)))
@example("<\\", "HTML in JSON")
def test_a_value_is_masked_in_any_spelling(middle, spelling):
    value = f"q{middle}q"
    masker, message = Masker(o.secret(value=value)), f"denied: [{SPELLINGS[spelling](value)}] is weak"
    assert masker.text(message) == f"denied: [{MASK}] is weak"
    assert len(value) < 8 or masker.long_values(message) == f"denied: [{MASK}] is weak"


FILE = "# this file is not allowed to change\n" * 9 + "pin: 4711\nuser: alice\nkey: Zm9vYmFyYmF6cXV4MTIz\n"


@pytest.mark.parametrize(
    ("value", "message", "shown"),
    [
        ("hunter2-and-more", "starts with hunt...", "starts with ***..."),
        ("hunter2-and-more", "saw xxHUNTER2-ANDxx", "saw xx***xx"),
        ("postgres://app:tiger@db/shop", "tiger is weak", "*** is weak"),
        ("hunter2&more", "Basic " + base64.b64encode(b"me:hunter2&more").decode(), "Basic ***"),
        ("hunter2&more", "hex " + b"hunter2&more".hex(), "hex ***"),
        ("my-password-1", 'secrets "login": data.password is weak', 'secrets "login": data.password is weak'),
        ("password", "password is weak", "*** is weak"),
        (FILE, 'that user, "alice", has 4711 and YmFyYmF6cX', 'that user, "***", has *** and ***'),
    ],
)
def test_a_part_of_a_value_is_masked_in_a_message_about_the_secret(value, message, shown):
    assert Masker(o.secret(value=value)).text(message) == shown


def test_a_message_about_another_object_stays_readable():
    values = ["1", "web", "postgres", '{"registry.example.com": "ghp1234567890abcdef"}', "hunter2&more"]
    masker = Masker(*(o.secret(value=value) for value in values), names=["postgres-primary"])
    readable = "pod/postgres-primary-646c: 0/1 ready: web cannot pull registry.example.com/a"
    assert masker.long_values(f"{readable} ghp1234567890abcdef hunter2%26more") == f"{readable} *** ***"


def test_masking_is_quick_with_thousands_of_secrets_and_with_huge_ones():
    rng = random.Random(1)
    values = [rng.randbytes(20).hex() for _ in range(3000)]
    huge = rng.randbytes(200_000).hex()
    started = time.process_time()
    masker = Masker(*(o.secret(value=value) for value in values))
    assert {masker.long_values(f"the webhook denied {value}") for value in values} == {"the webhook denied ***"}
    assert Masker(o.secret(value=huge)).long_values(f"denied: {huge} is weak") == "denied: *** ... *** is weak"
    assert time.process_time() - started < 5


def test_what_a_webhook_quotes_is_masked_in_every_output(kube, webhook, kx):
    def decide(request):
        if request["kind"]["kind"] != "Secret":
            return deny(403, "shop-database needs 1 web replica")
        value = base64.b64decode(request["object"]["data"]["password"]).decode()
        return {**deny(403, f"refused {go_json(value)}"), "warnings": [f"starts with {value[:7]}..."]}

    webhook.decide = decide
    values = {"password": "planted&value-two", "a": "1", "b": "web", "c": "shop-database"}
    objects = o.make("v1", "Secret", "login", stringData=values), o.config_map("shop-database")
    ran = kx.apply(*objects, "--report", kx.folder / "report.md", code=3)
    assert_hidden(ran)
    report = (kx.folder / "report.md").read_text()
    assert "planted" not in report and "refused ***" in report and "starts with ***..." in report
    assert "shop-database needs 1 web replica" in ran.err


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


@pytest.mark.parametrize(
    "annotation",
    [
        "kubectl.kubernetes.io/last-applied-configuration",
        "kapp.k14s.io/original",
        "objectset.rio.cattle.io/applied",
    ],
)
def test_a_tools_copy_of_the_manifest_is_masked_though_its_values_are_old(annotation):
    rotated = o.secret(value="something-else", annotations={annotation: json.dumps(o.secret(value=OLD))})
    assert masked(rotated)["metadata"]["annotations"] == {annotation: MASK}
