import pytest

from kapplyx import InputError
from kapplyx.commandline.flags import parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1.5s", 1.5), ("1h30m", 5400), ("250ms", 0.25), ("0", 0)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1s", "5 m", "1d", "m", "²"])
def test_bad_durations(text):
    with pytest.raises(InputError):
        parse_duration(text)
