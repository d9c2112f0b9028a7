"""The files of a chart's values: which they are, and when they have failed to arrive."""

import os

import pytest

from kapplyx.core.errors import InputError
from kapplyx.manifests.reading import check_streams_named_once
from kapplyx.manifests.values import Value, files_named, read_values


@pytest.mark.parametrize(
    ("argument", "names", "for_helm"),
    [
        ("--values=a,b", ["a", "b"], '--values="A","B"'),
        ('--values="a,b"', ["a,b"], '--values="A,B"'),
        ("--values= - ", ["-"], '--values="-"'),
        ("--set-file=k=a,l.m[0]=b=c", ["a", "b=c"], "--set-file=k=A,l.m[0]=B=C"),
        (r"--set-file=k\=l=a\,b", ["a,b"], r"--set-file=k\=l=A\,B"),
        (r"--set-file=k={a\,b,c},l=d", ["a,b", "c", "d"], r"--set-file=k={A\,B,C},l=D"),
        ("--set=k=a", [], "--set=k=a"),
    ],
)
def test_files_are_found_as_helm_finds_them(argument, names, for_helm):
    assert [name for _, name in files_named([argument])] == names
    flag, _, text = argument.partition("=")
    assert Value(flag, text, dict.fromkeys(names, b"")).argument(lambda name, _: name.upper()) == for_helm


@pytest.mark.parametrize("argument", ["--values=a,", "--set-file=k=", "--set-file=k=,l=a", "--set-file=k={a,}"])
def test_a_blank_name_is_refused(argument):
    with pytest.raises(InputError, match="is a variable unset"):
        files_named([argument])


def test_a_url_is_left_to_helm():
    assert read_values(["--values=secrets://a.yaml"], allow_empty=False)[0].files == {}


def test_a_pipe_must_bring_more_than_a_newline_and_is_named_once():
    reading, writing = os.pipe()
    os.write(writing, b"\n")
    os.close(writing)
    name = f"/dev/fd/{reading}"
    with pytest.raises(InputError, match="cannot both read one pipe"):
        check_streams_named_once([("-f", name), ("--values", name)])
    with pytest.raises(InputError, match="it is empty"):
        read_values([f"--values={name}"], allow_empty=False)
    os.close(reading)
