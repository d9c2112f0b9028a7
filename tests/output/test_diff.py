import difflib
import random

from kapplyx.core.model import FieldChange
from kapplyx.output.diff import change_lines
from kapplyx.output.terminal import plain
from tests.support.growth import calls


def shown(old, new):
    _, *lines = change_lines(FieldChange(("data", "a"), "change", "\n".join(old), "\n".join(new)))
    return [plain(line).strip() for line in lines]


def edits(old, new):
    return [line for line in shown(old, new) if line[0] in "+-"]


def test_a_large_text_with_changes_all_over_shows_just_those_and_is_not_searched_again_and_again(monkeypatch):
    def panels(first):
        return [line for n in range(first, 1000) for line in ("{", f"id: {n - first}", f"title: {n}", "unit: s", "}")]

    searches = calls(monkeypatch, difflib.SequenceMatcher, "find_longest_match")
    lines = edits(panels(1), panels(0))
    assert {line for line in lines if "id: " not in line} == {"+ | {", "+ | title: 0", "+ | unit: s", "+ | }"}
    assert sum(end - start for _, start, end, *_ in searches) < 700_000


def test_a_large_text_in_which_every_line_repeats_still_shows_just_its_edits(monkeypatch):
    choose = random.Random(0)
    old = [str(choose.randrange(200)) for _ in range(12_000)]
    new = [*old[:1000], "one", *old[1000:9000], *old[9001:]]
    searches = calls(monkeypatch, difflib.SequenceMatcher, "find_longest_match")
    assert edits(old, new) == ["+ | one", f"- | {old[9000]}"]
    assert not searches
