"""Which values are masked outside the Secret that holds them."""

import base64

import pytest

from kapplyx.core.model import FieldChange
from kapplyx.rules.masking.chart_values import masked_values, passwords_given
from kapplyx.rules.masking.redact import LASTING_MASK, Masker
from tests.support import objects as o

KEY = "-----BEGIN PRIVATE KEY-----\nabcdefgh+ijklmnop/qrst\n-----END PRIVATE KEY-----\n"


def masker(**values):
    return Masker(o.make("v1", "Secret", "login", stringData=values))


@pytest.mark.parametrize(
    ("key", "value", "text", "shown"),
    [
        ("password", "open sesame", "-popen sesame", "-p***"),
        ("password", "open/sesame", "db://u:open%2Fsesame@h", "db://u:***@h"),
        ("password", "open-sesame", base64.b64encode(b"u:open-sesame").decode(), "***"),
        pytest.param("password", "open-sesame", "x " * 9000 + "open-sesame", "x " * 9000 + "***", id="long"),
        ("password", "sesame", "sesame", "sesame"),
        ("password", "password", "password", "password"),
        ("DB_HOST", "db.example.com", "db.example.com", "db.example.com"),
        ("adminUser", "shopkeeper", "shopkeeper", "shopkeeper"),
        ("password-db", "open-sesame", "open-sesame", "***"),
        ("database", "db://u:open-sesame@h", "is open-sesame", "is ***"),
        ("tls.key", KEY, "  abcdefgh+ijklmnop/qrst\n", "  ***\n"),
    ],
)
def test_a_field_of_another_object(key, value, text, shown):
    assert masker(**{key: value}).in_fields({"a": [text, 1]}) == {"a": [shown, 1]}


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("long-forgotten", "open-sesame", "***"),
        ("db://u:long-forgotten@one", "db://u:open-sesame@two", "db://u:***@one"),
        ("a: some words\npw: long-forgotten\n", "a: other\npw: open-sesame\n", "a: some words\npw: ***\n"),
        ("a: some words\n", "a: other\nopen-sesame\n", "a: some words\n"),
        ("none", "open-sesame", "none"),
    ],
)
def test_what_a_value_replaces_is_masked_though_no_secret_has_it(old, new, shown):
    (change,) = masker(password="open-sesame").in_changes([FieldChange(("data", "a"), "change", old, new)])
    assert change.old == shown


@pytest.mark.parametrize(
    ("argument", "passwords"),
    [
        ("--set=a=1,auth.adminPassword=x", ["x"]),
        (r"--set-string=token=x\,y,z", ["x,y", "z"]),
        ("--set=env[0].name=API_KEY,env[0].value=x", ["x"]),
        ("--set=existingSecret=a,secretName=b,secret.name=c,passwordKey=d,imagePullSecrets[0]=e,bypass=f", []),
        ("--set-literal=secret=x,y=z", ["x,y=z"]),
        ('--set-json=a=[1],auth={"token": "x", "b": "y"}', ["x"]),
        ("--set-file=token=plain,motd=good", ["x"]),
        ("--password=x", ["x"]),
        ("--repo=https://me:x@charts", ["x"]),
        ("--values=good", ["x", "12345678"]),
        ("--values=broken", ["x"]),
    ],
)
def test_the_passwords_among_helms_arguments(argument, passwords):
    files = {"plain": b"x", "good": b"secrets: {stripe: x, create: true}\npass: 12345678", "broken": b"token: x\n- ["}
    assert list(passwords_given([argument], files.__getitem__)) == passwords


def test_a_charts_values_are_masked_by_their_keys():
    values = {"auth": {"username": "shop", "password": "x", "token": ""}}
    assert masked_values(values) == {"auth": {"username": "shop", "password": LASTING_MASK, "token": ""}}
