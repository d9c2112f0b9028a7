import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx import InputError, Selector
from tests.support.objects import config_map

KEYS = ["a", "b", "in", "example.com/c"]
VALUES = ["", "x", "y", "1", "5", "007", "notin"]

keys, values = st.sampled_from(KEYS), st.sampled_from(VALUES)
expressions = st.one_of(
    st.builds("{}{}{}".format, keys, st.sampled_from(["=", "==", "!="]), values),
    st.builds("{}{}{}".format, keys, st.sampled_from("<>"), st.integers(0, 8)),
    st.builds("{} {} ({})".format, keys, st.sampled_from(["in", "notin"]), st.lists(values, max_size=3).map(",".join)),
)
flags = st.one_of(
    st.tuples(st.sampled_from(["has_label", "no_label"]), keys),
    st.tuples(st.just("match_label"), st.builds("{}={}".format, keys, values.filter(bool))),
    st.tuples(st.just("expressions"), st.lists(expressions, min_size=1, max_size=2).map(",".join)),
)
label_sets = st.dictionaries(keys, values)


def combine(given_flags):
    grouped = {}
    for name, value in given_flags:
        grouped.setdefault(name, []).append(value)
    return Selector.of(**grouped)


@pytest.mark.parametrize(
    ("expression", "canonical"),
    [
        ("b=1, a", "a,b=1"),
        ("a==b", "a=b"),
        ("a in (b)", "a=b"),
        ("a in(c , b,c)", "a in (b,c)"),
        ("a notin (b)", "a!=b"),
        ("a in ()", "a="),
        ("a in (b,)", "a in (,b)"),
        ("! a", "!a"),
        ("a > 007", "a>7"),
        ("in in (in)", "in=in"),
        ("a=1,a=1", "a=1"),
    ],
)
def test_canonical_form(expression, canonical):
    assert str(Selector.parse(expression)) == canonical


@pytest.mark.parametrize(
    "expression",
    [
        "",
        " ",
        ",",
        "a,",
        ",a",
        "a,,b",
        "a>=3",
        "a>x",
        "a>",
        "a>-1",
        "a=b=c",
        "=b",
        "!a=b",
        "a b",
        "a=b c",
        "a in",
        "a in (b",
        "ain(b)",
        "a;b",
        "a=b;c",
        "a=é",
        "a=" + "x" * 64,
        "A.com/b",
        "a/b/c",
        "/a",
        "a=b\n c",
        "a\0",
        f"a>{2**63}",
    ],
)
def test_an_invalid_term_is_refused_not_dropped(expression):
    with pytest.raises(InputError):
        Selector.parse(expression)


@pytest.mark.parametrize(
    "flag",
    [
        ("has_label", ""),
        ("has_label", "a,b"),
        ("has_label", "a=b"),
        ("has_label", "a\n"),
        ("no_label", "!a"),
        ("match_label", "a"),
        ("match_label", "a="),
        ("match_label", "=b"),
        ("match_label", "a=b,c=d"),
        ("match_label", "a!=b"),
    ],
)
def test_a_flag_holds_exactly_one_term(flag):
    with pytest.raises(InputError):
        combine([flag])


@given(st.lists(flags, max_size=6), st.randoms())
def test_flag_order_never_changes_the_selector(given_flags, rng):
    assert str(combine(rng.sample(given_flags, len(given_flags)))) == str(combine(given_flags))


@given(st.lists(flags, max_size=3), flags, label_sets)
def test_adding_a_flag_never_widens_the_match(given_flags, extra, labels):
    both = combine(given_flags).matches(labels) and combine([extra]).matches(labels)
    assert combine([*given_flags, extra]).matches(labels) == both


@given(st.lists(flags, min_size=1, max_size=6))
def test_the_canonical_string_reads_back(given_flags):
    selector = combine(given_flags)
    assert Selector.parse(str(selector)) == selector


@pytest.mark.parametrize(
    ("expression", "never"),
    [
        ("a=1,a=2", True),
        ("a,!a", True),
        ("a=1,a!=1", True),
        ("a>3,a<4", True),
        ("a=x,a>1", True),
        ("a in (1,2),a notin (1,2)", True),
        ("a<0", True),
        ("a>3,a<5,a!=4", False),
        ("!a,a!=1", False),
        ("a,a!=0", False),
        ("a=1,b=2", False),
    ],
)
def test_contradictions(expression, never):
    assert bool(Selector.parse(expression).contradictions()) == never


def noise(rng):
    tokens = [
        *KEYS,
        *VALUES,
        *KEYS,
        "=",
        "==",
        "!=",
        "!",
        ",",
        " ",
        " in ",
        " notin ",
        "(",
        ")",
        "<",
        ">",
        ";",
        "-",
        "é",
    ]
    return "".join(rng.choices(tokens, k=rng.randint(1, 6)))


def test_fuzz_finds_no_other_exception():
    rng = random.Random(1)
    accepted = 0
    for _ in range(20_000):
        with suppress(InputError):
            selector = Selector.parse(noise(rng) + rng.choice(["", chr(rng.randrange(0x3000))]))
            selector.contradictions()
            accepted += 1
    assert accepted > 500


def test_parser_and_matcher_agree_with_the_server(kube):
    rng = random.Random(2)
    labels = {f"c{n}": {key: rng.choice(VALUES) for key in KEYS if rng.random() < 0.6} for n in range(25)}
    for name, own in labels.items():
        kube.create(config_map(name, labels=own))
    path = kube.collection(config_map())

    def served(text):
        status, reply = kube.request("GET", path, labelSelector=text)
        return {item["metadata"]["name"] for item in reply["items"]} & labels.keys() if status == 200 else None

    def agree(text):
        try:
            selector = Selector.parse(text)
        except InputError:
            assert served(text) is None or not text.strip(), text
            return False
        ours = {name for name, own in labels.items() if selector.matches(own)}
        assert served(str(selector)) == ours, text
        # The server fails to parse some sets that have an empty value twice; ours has it once.
        assert served(text) == ours or ",," in text, text
        return True

    assert sum(agree(noise(rng)) for _ in range(800)) > 50

    @given(st.lists(expressions, min_size=1, max_size=3).map(",".join))
    def valid(text):
        assert agree(text)

    valid()


def test_a_single_text_is_one_term():
    one = {"has_label": "team", "no_label": "canary", "match_label": "app=web", "expressions": "tier=a"}
    assert Selector.of(**one) == Selector.of(**{name: [text] for name, text in one.items()})
