import json

import pytest

from tests.support import objects as o

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"


@pytest.mark.parametrize("rest", ['stringData: {a: "hunter2', "stringData: {a: !!int hunter2}"])
def test_bad_input_at_the_start_is_logged_without_its_secret(kx, rest):
    file = kx.folder / "app.yaml"
    file.write_text(SECRET + rest)
    ran = kx("sync", "-o", "json", "-f", file, code=2)
    assert json.loads(ran.out)["source"].startswith(f"{file}:") and "hunter2" not in ran.out
    assert kx("sync", "-f", file, code=2).out == ""


def test_an_error_that_is_about_no_file_has_no_source(kx):
    line = kx("sync", "-o", "json", o.config_map(), code=4).json
    assert (line["action"], line["source"]) == ("failed", None) and line["error"]
