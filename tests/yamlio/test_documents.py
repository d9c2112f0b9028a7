import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx.core.values import same
from kapplyx.yamlio import documents
from kapplyx.yamlio.documents import Reader
from kapplyx.yamlio.writer import dump
from tests.support.running import ROOT

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: a\n"
JSON = '{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": %s}'

WORDS = r"""
0644 0o644 0O7 08 09.5 0x1F 0X1f 0x_1F -0x1F 0b101 -0b11 1_000 1__0 _1 1_ +1 -0 -0644 00 0_8 1.0 1e3 1E3 1.10
.5 -.5 +.5 1. 1.e2 1e-3 1_0.5 ._5 .5_0 . - -- + 12e4567 1e400 1e20 1e21 123456789012345678 9223372036854775807
9223372036854775808 18446744073709551616 -9223372036854775809 0.1e1 1.5e18 yes Yes YES yEs no on ON off Off y
Y n N true True TRUE tRUE false null Null NULL nULL ~ 12:30:45 1:20 2001-01-01 2001-12-14T21:59:43Z = << 1.2.3
0x 0o8 1,000 .inf -.INF .nan .Nan inf NaN 0xG 1e "1" '0644' "yes" é ٣ [] {} [a:b] [--addr=:8080] [http://a/b]
"\u00e9" "\x41" "\q" @a `a %a *a &a
"""
SCALARS = [
    *WORDS.split(),
    "!!str 1",
    "!!str yes",
    '!!int "1"',
    "!!int a",
    "!!float 1",
    "!!bool yes",
    "!!null ~",
    "!!binary aGk=",
    "!custom 1",
    "! 1",
    "{image: nginx:1.25}",
    "[nginx:1.25, yes, 0644]",
    "a # note",
    "a#b",
    "2001-12-14 21:59:43",
    "|\n  a\n  b",
    "|-\n  a\n",
    "|+\n  a\n\n",
    ">\n  a\n  b\n\n  c",
    "|\n  ---\n  ...",
    "a\n  b",
    *("a\tb", "a\t", "\ta", "a\t# note", "'a'\t# note", "[a\tb,\tc]", "a\n \tb", "a\n\tb", "!!str\t1", "&a\t1"),
    *("|\t\n  a", "|# note\n  a", "|\n \n  a", "|\n  \ta", "|\n  a\n  \tb\t", "|\n  a\n\tb", "a\x85  b", "a\u2028b: c"),
]
KEYS = [
    "9000",
    "on",
    "n",
    "0644",
    "0x10",
    "1.0",
    "1.10",
    "1e3",
    "1e6",
    "123456.7",
    "0.00001",
    "~",
    "[a]",
    "2001-01-01",
    '"on"',
    ".inf",
]
FILES = [
    *(f"{HEAD}spec: {text}" for text in SCALARS),
    *(f"{HEAD}spec:\n  {key}: a\n" for key in KEYS),
    HEAD + "a: &a {p: 1, q: 1}\nspec: {p: 2, <<: *a}",
    HEAD + "a: &a {p: 1, q: 1}\nspec: {<<: *a, p: 2}",
    HEAD + "a: &a {p: 1}\nb: &b {p: 2, q: 2}\nspec: {<<: [*a, *b]}",
    HEAD + "spec: {<<: 1}",
    HEAD + 'spec: {"<<": {a: 1}}',
    HEAD + "a: &x 1\nb: *x\nc: &x 2\nspec: *x",
    HEAD + "spec: &x [*x]",
    HEAD + "spec: {a: 1, a: 2}",
    HEAD + "spec: 1\nspec: 2",
    HEAD + "spec:\n\ta: 1",
    f"--- # note\n{HEAD}spec: 1\n---\n---\n# nothing\n---\n{HEAD}spec: 2\n---",
    f"{HEAD}spec: 1\n---\n\ufeff{HEAD}spec: 2\n",
    f"{HEAD}spec: |+\n  a\n\n---\n{HEAD}spec: |+\n  b\n\n...\n",
    f"{HEAD}spec: 1\n...\n---\n{HEAD}spec: 2\n...\n",
    f"{HEAD}spec: &a 1\n---\n{HEAD}spec: *a\n",
    f"{HEAD}spec: |\n  a\n  b\n".replace("\n", "\r\n"),
    f"\ufeff{HEAD}spec: é\n",
    f"{HEAD}spec: é\n".encode("utf-16"),
    JSON % "1.0" + "\n" + JSON % '"\\ud83d\\ude00 \\/"' + JSON % "1e3",
    JSON % "[1,]",
    JSON % "yes",
    JSON % "1" + "\n---\n" + JSON % "2",
    json.dumps(json.loads(JSON % "1"), indent="\t"),
]


def read(data):
    problems = []
    found = list(Reader(problems.append, lambda _: None).read(data, "f"))
    return None if problems else [each.value for each in found]


def test_we_read_what_kubectl_reads(binaries, tmp_path):
    """One kubectl run reads every file, and names those that it refuses.

    It is the default release's kubectl, whatever the server under test: 1.29 refuses more kinds of loose JSON.
    """
    contents = {}
    for number, content in enumerate(FILES):
        name = f"f{number:03}"
        if isinstance(content, str):
            content = content.replace("name: a", f"name: {name}").replace('"name": "a"', f'"name": "{name}"').encode()
        else:
            content = content.decode("utf-16").replace("name: a", f"name: {name}").encode("utf-16")
        contents[name] = content
        (tmp_path / f"{name}.yaml").write_bytes(content)
    template = "jsonpath={.metadata.name} {@}{'\\n'}"
    command = [binaries / "kubectl", "label", "--local", "-f", tmp_path, "absent-", "-o", template]
    ran = subprocess.run(command, capture_output=True, text=True)
    theirs = {name: [] for name in contents}
    for line in ran.stdout.splitlines():
        name, _, text = line.partition(" ")
        theirs[name].append(json.loads(text).get("spec"))
    disagreements = []
    for name, content in contents.items():
        ours = read(content)
        ours = ours and [each["spec"] for each in ours]
        expected = None if f"{name}.yaml" in ran.stderr else theirs[name]
        if not same(json.loads(json.dumps(ours), parse_int=wide), json.loads(json.dumps(expected), parse_int=wide)):
            disagreements.append((content[len(HEAD) :], ours, expected))
    assert sum(map(bool, theirs.values())) > 100
    assert disagreements == []


def wide(text):
    """Past 64 bits, the server holds a number as a float however it is written."""
    return int(text) if abs(int(text)) < 2**63 else float(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\n...\nb: 2\n", [{"a": 1}, {"b": 2}]),
        ("%YAML 1.1\n---\na: 1\n", [{"a": 1}]),
        ("--- {a: 1}\n", [{"a": 1}]),
        ("a: 1\n\ufeff---\nb: 2\n", [{"a": 1}, {"b": 2}]),
        ("a: 1\ra2: 1\r---\rb: 2\r", [{"a": 1, "a2": 1}, {"b": 2}]),
        (HEAD + HEAD, None),
        (HEAD + "kind: Other\n", None),
        (HEAD + "metadata: {name: b}\n", None),
        ("kind: List\nitems: [1]\nkind: List\nitems: [2]\n", None),
        ('{"kind": "A", "kind": "B"}', None),
    ],
)
def test_where_kubectl_would_lose_or_refuse_a_document(text, expected):
    assert read(text.encode()) == expected


@pytest.mark.parametrize(
    "files",
    [
        ["a: 1\n", "---\nb: 2\n"],
        ["a: 1\r\n---\r\n", "# note\r\nb: 2\r\n"],
        ["", "a: 1\n---\n", "b: 2"],
        ['{"a": 1}\n', '{"b": 2}\n'],
        ["\n", '{"a": 1}', "", '{"b": 2} ', ""],
    ],
)
def test_files_that_each_have_a_byte_order_mark_can_be_concatenated(files):
    assert read(b"".join(each.encode("utf-8-sig") for each in files)) == [{"a": 1}, {"b": 2}]


@pytest.mark.parametrize("text", ['{"b": "\\"", "a": "}\ufeff{"}', "a: '}\ufeff{'", "a: |-\n  }\ufeff{"])
def test_a_byte_order_mark_inside_a_value_stays(text):
    assert read(text.encode("utf-8-sig"))[0]["a"] == "}\ufeff{"


def test_a_json_document_does_not_cost_a_later_yaml_value_its_byte_order_mark():
    assert read("{}\n---\na: |-\n  \ufeffb".encode()) == [{}, {"a": "\ufeffb"}]


texts = (
    st.sampled_from(SCALARS)
    | st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
    | st.text(" a\n\t#:", max_size=8)
)


@given(st.dictionaries(texts, texts | st.integers(-9, 9) | st.booleans() | st.none(), min_size=1, max_size=4))
def test_what_is_written_reads_back(value):
    assert same(read(dump(value).encode()), [value])


def test_the_pure_parser_reads_the_same(monkeypatch):
    def outcome(data):
        problems = []
        found = Reader(problems.append, problems.append).read(data, "f")
        return [(repr(each.value), each.source) for each in found], [each.source for each in problems]

    files = [each.encode() if isinstance(each, str) else each for each in FILES]
    files += [each.read_bytes() for each in (ROOT / "deploy").glob("*.yaml")]
    expected = list(map(outcome, files))
    monkeypatch.setattr(documents, "CParser", None)
    assert [each for each, theirs in zip(files, expected, strict=True) if outcome(each) != theirs] == []


def test_nothing_needs_the_c_parser():
    program = """
import sys; sys.modules["_ruamel_yaml"] = sys.modules["_ruamel_yaml_clibz"] = None
from kapplyx.yamlio import documents, writer
(found,) = documents.Reader(print, print).read(sys.stdin.buffer.read(), "f")
print(documents.CParser, found.source_of(("b",)), writer.dump(found.value), end="")
"""
    ran = subprocess.run([sys.executable, "-c", program], input="a: 1\t\nb: 'on'\n", capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ('None f:2 a: 1\nb: "on"\n', "")
