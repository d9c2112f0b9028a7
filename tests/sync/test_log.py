import json

import pytest

from tests.support import objects as o

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"


def test_a_broken_file_is_a_failed_line_with_the_keys_of_a_result(kube, kx):
    file = kx.write(o.secret())
    process = kx.start("sync", "-o", "json", "-f", file)
    process.says("Watching")
    file.write_text(SECRET + "stringData: a: hunter2-password\n")
    created, broken = process.events(2)
    assert list(broken) == list(created)
    assert {key for key, value in broken.items() if value} == {"time", "action", "source", "error"}
    assert (broken["action"], broken["source"], broken["name"], broken["changes"]) == ("failed", f"{file}:4", None, [])
    process.says(f"error: {file}:4: {broken['error']}")
    assert "hunter2" not in "".join(process.out)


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
