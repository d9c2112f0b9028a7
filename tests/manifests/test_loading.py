import io
import json
import random
import resource
import subprocess
from contextlib import suppress

import pytest

from kapplyx import InputError, Selector
from kapplyx.core.paths import dig
from kapplyx.manifests.loading import load
from kapplyx.manifests.sources import Input
from tests.support import objects as o
from tests.support.running import PROGRAM, ROOT

CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
DEPLOYMENT = CONFIG.replace("v1", "apps/v1").replace("ConfigMap", "Deployment")
WEB = (ROOT / "fixtures/shop/web.yaml").read_text() + "# café\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **options):
        (tmp_path / "app.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        read.warnings = []
        return load(Input(files=("app.yaml",), **options), lambda problem: read.warnings.append(str(problem)))

    return read


def names(*files, **options):
    return [each.ref.name for each in load(Input(files=tuple(map(str, files)), **options), pytest.fail)]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        (CONFIG + "data:\n  a: b: c\n", 6, "invalid YAML"),
        (CONFIG + 'data:\n  a: "open\n  b: c\n', 6, "invalid YAML"),
        (CONFIG + "data:\n\ta: b\n", 6, "a tab"),
        (CONFIG.replace("kind: ", "kind:\xa0"), 2, "non-breaking space"),
        ("```yaml\n" + CONFIG + "```\n", 1, "Markdown code fence"),
        ('{\n  // note\n  "kind": "ConfigMap"\n}\n', 2, "this kind of comment"),
        ('// note\n{\n  "kind": "ConfigMap"\n}\n', 1, "this kind of comment"),
        (CONFIG + "data:\n  a: {{ .Values.a }}\n", 6, "unrendered"),
        (CONFIG + 'data:\n  a: "b-{{ include "x" . }}"\n', 6, "unrendered"),
        (CONFIG + 'data:\n  a: "{{ $labels.job }}"\n  b: c: d\n', 7, "invalid YAML"),
        (CONFIG + "  labels:\n    {{- include x . }}\n", 6, "unrendered"),
        ("{{- if .Values.on }}\n" + CONFIG + "{{- end }}\n", 1, "unrendered"),
        (CONFIG.replace("name: a", "name: {{ .Release.Name }}-a"), 4, "unrendered"),
        (CONFIG.replace("name: a", "name: a-{{ .Release.Name }}"), 4, "unrendered"),
        (CONFIG.replace("kind: ConfigMap\n", ""), 1, "kind is missing"),
        (CONFIG.replace("name: a", "labels: {}"), 3, "metadata.name is missing"),
        (CONFIG.replace("name: a", "name: 123"), 4, "quote it"),
        (CONFIG.replace("name: a", "name: ../secrets/a"), 4, "not one path segment"),
        (CONFIG.replace("name: a", "name: .."), 4, "not one path segment"),
        (CONFIG.replace("v1", "../v1"), 1, "not VERSION or GROUP/VERSION"),
        (CONFIG + "  namespace: a/b\n", 5, "not a namespace name"),
        (CONFIG + "  labels:\n    a: b\n    version: 1.10\n", 7, "metadata.labels.version must be a string; quote it"),
        (CONFIG + "  annotations:\n    a/b: yes\n", 6, "quote it"),
        (DEPLOYMENT + "spec:\n  template:\n    metadata:\n      labels:\n        a: 1\n", 9, "quote it"),
        (CONFIG + CONFIG, 5, "is a --- missing"),
        (CONFIG + "---\n" + CONFIG + "data: {a: b}\n", 6, "also at app.yaml:1, with different content"),
        (CONFIG + "---\n- a\n", 6, "not a Kubernetes object"),
        (CONFIG + "  namespace: other\n", 5, "contradicts -n shop"),
        (CONFIG.encode() + b"data: {a: caf\xe9}\n", 5, "save the file as UTF-8"),
        (
            "apiVersion: v1\nkind: AList\nitems:\n- {metadata: {name: a}}\n- {}\n",
            5,
            "name is missing",
        ),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", 1, "with -k"),
    ],
)
def test_a_problem_names_its_file_and_line(read, content, line, message):
    with pytest.raises(InputError) as caught:
        read(content, namespace="shop")
    (problem,) = caught.value.problems
    assert str(problem).startswith(f"app.yaml:{line}: ") and message in str(problem)


def test_every_problem_is_reported_and_nothing_is_sent(kube, proxy, kx):
    (kx.folder / "a.yaml").write_text(f"{CONFIG}---\na: b: c\n---\nkind: A\napiVersion: v1\n")
    ran = kx("apply", "-f", kx.folder / "a.yaml", "-f", kx.folder / "missing.yaml", code=2)
    assert [line.split(": ")[1].rpartition("/")[2] for line in ran.err.splitlines()] == [
        "a.yaml:6",
        "a.yaml:8",
        "missing.yaml",
    ]
    assert proxy.log == []


def test_what_charts_produce_is_a_warning(read):
    (manifest,) = read(f"{CONFIG}data:\n  a: x\n  a: z\n---\n{CONFIG}data: {{a: z}}\n")
    assert manifest.body["data"] == {"a": "z"}
    assert [warning[:11] for warning in read.warnings] == ["app.yaml:7:", "app.yaml:9:"]


@pytest.mark.parametrize(
    ("content", "path", "value", "warning"),
    [
        (CONFIG + "  annotations:\n    a:\n", "metadata annotations a", "", "6: metadata.annotations.a has no value"),
        (
            DEPLOYMENT + "spec:\n  template:\n    metadata:\n      labels:\n        a: ~\n",
            "spec template metadata labels a",
            "",
            "9: spec.template",
        ),
        (CONFIG + "data:\n  a:\n", "data a", None, "6: data.a has no value, and is left out"),
        (
            DEPLOYMENT + "spec:\n  selector:\n    matchExpressions:\n    matchLabels:\n      a:\n",
            "spec selector matchLabels a",
            None,
            "9: spec.selector",
        ),
    ],
)
def test_an_entry_with_no_value_is_a_warning(read, content, path, value, warning):
    (manifest,) = read(content)
    (given,) = read.warnings
    assert dig(manifest.body, *path.split()) == value and given.startswith(f"app.yaml:{warning}")


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (CONFIG + "type: a\ntype: b\n", [6]),
        (CONFIG + "type: b\napiVersion: v1\nkind: ConfigMap\n", [6, 7]),
        (CONFIG + "type: b\nmetadata: {name: a}\n", [6]),
        (json.dumps(o.config_map(type="a"))[:-1] + ',\n"type": "b"}', [2]),
    ],
)
def test_a_top_level_key_that_is_repeated_within_one_object_is_a_warning(read, content, lines):
    (manifest,) = read(content)
    assert manifest.body["type"] == "b"
    assert [warning.partition(": the key")[0] for warning in read.warnings] == [f"app.yaml:{line}" for line in lines]


def test_braces_in_a_value_are_text(read):
    assert (
        read(CONFIG + "data:\n  a: '{{ $labels.x }}'\n  b: down {{ $value }}\n")[0].body["data"]["b"]
        == "down {{ $value }}"
    )


@pytest.mark.parametrize("content", ["", "# nothing\n---\n", "apiVersion: v1\nkind: List\nitems: []\n"])
def test_empty_input_must_be_allowed(read, content):
    with pytest.raises(InputError, match="--allow-empty"):
        read(content)
    assert read(content, allow_empty=True) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_however_a_file_is_saved_it_gives_the_same_objects(read, encoding, newline):
    assert read(WEB.replace("\n", newline).encode(encoding)) == read(WEB)
    as_json = "\n".join(json.dumps(each.body, indent=2) for each in read(WEB))
    assert [each.body for each in read(as_json.replace("\n", newline).encode(encoding))] == [
        each.body for each in read(WEB)
    ]


def test_lists_are_opened_but_items_alone_do_not_make_one(read):
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a"}}]}
    custom = o.make("example.com/v1", "AllowList", "b", items=[1])
    found = read(json.dumps({"apiVersion": "v1", "kind": "List", "items": [typed, custom]}, indent=1))
    assert [(str(each.ref), each.source.line) for each in found] == [
        ("configmap/a", 9),
        ("allowlist.example.com/b", 16),
    ]


def test_namespaces(read):
    both = f"{CONFIG}---\n{CONFIG}  namespace: other\n"
    assert [each.ref.namespace for each in read(both, default_namespace="shop")] == ["shop", "other"]
    assert read(json.dumps(o.make(o.RBAC, "ClusterRole", "a", namespace="other")), namespace="shop")


def test_selectors_filter_documents(read):
    assert [each.ref.kind for each in read(WEB, selector=Selector.parse("team"))] == [
        "Deployment",
        "Service",
        "Ingress",
    ]
    with pytest.raises(InputError, match="none of the 5 objects matches"):
        read(WEB, selector=Selector.parse("nothing"))


def test_folders_and_stdin(kx, monkeypatch):
    for name in ("b.yml", "a.yaml", "notes.txt", "sub/c.yaml", "..data/a.yaml"):
        kx.write(o.config_map(name.rpartition("/")[2][0]), name=name)
    (kx.folder / "d.json").write_text(json.dumps(o.config_map("d")))
    (kx.folder / "sub/loop").symlink_to(kx.folder)
    assert names(kx.folder) == ["a", "b", "d"]
    assert names(kx.folder, recursive=True) == ["a", "b", "d", "c"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CONFIG.encode())))
    assert names("-", kx.folder / "b.yml") == ["a", "b"]


def test_kustomize(binaries, kx):
    kx.write(o.config_map("a"), name="a.yaml")
    (kx.folder / "kustomization.yaml").write_text("namePrefix: prod-\nresources: [a.yaml]\n")
    assert names(kustomize=str(kx.folder)) == ["prod-a"]
    (kx.folder / "a.yaml").unlink()
    assert "a.yaml" in kx("apply", "-k", kx.folder, code=2).err


def bomb(leaf):
    levels = "".join(f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    return f"{CONFIG}data:\n  a0: &a0 {leaf}\n{levels}"


PAST_A_LIMIT = {
    "flow nesting": (lambda: CONFIG + "a: " + "[" * 100_000, "levels deep"),
    "block nesting": (lambda: CONFIG + "a:\n" + "- " * 100_000, "levels deep"),
    "nesting for the pure parser": (lambda: CONFIG + "b: [a:b]\na: " + "[" * 100_000, "levels deep"),
    "JSON nesting": (lambda: '{"a":' * 100_000, "levels deep"),
    "nesting by aliases": (
        lambda: "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)),
        "levels deep",
    ),
    "alias bomb": (lambda: bomb("[]"), "values"),
    "alias bomb of text": (lambda: bomb("x" * 100_000), "larger than"),
    "JSON values": (lambda: '{"a": [' + "{}," * 30_000_000 + "1]}", "values"),
    "empty documents": (lambda: "---\n" * 5_000_000, "values"),
    "endless": (None, "larger than 256 MB"),
}


@pytest.mark.parametrize(("content", "message"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
@pytest.mark.slow
def test_input_past_a_limit_is_refused_within_two_gigabytes(tmp_path, content, message):
    file = tmp_path / "huge.yaml"
    file.write_text(content()) if content else file.symlink_to("/dev/zero")
    ran = subprocess.run(
        [PROGRAM, "apply", "-f", file],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    )
    file.unlink()
    assert (ran.returncode, message in ran.stderr) == (2, True), ran.stderr


@pytest.mark.slow
def test_fuzz_finds_no_other_exception(read):
    rng = random.Random(3)
    pieces = [
        *"[]{}:,-#&*!|>'\"%@?\t\n\0\ufeff\x85\u2028",
        "<<: ",
        "---\n",
        "...\n",
        "!!binary ",
        "{{",
        "null",
        "\\U99999999",
        "a:b",
        "%YAML 9\n",
        "items: ",
    ]
    seeds = [
        WEB,
        (ROOT / "fixtures/shop/cache.yaml").read_text(),
        json.dumps({"kind": "List", "items": [o.secret(), o.job()]}),
    ]
    accepted = 0
    for _ in range(3000):
        text = rng.choice(seeds)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 20]) :]
        data = text.encode(rng.choice(["utf-8", "utf-8", "utf-16"]))
        with suppress(InputError):
            accepted += bool(read(data[: rng.choice([None, None, rng.randrange(len(data))])]))
    assert accepted > 100


def test_a_value_that_is_read_as_a_tag_is_refused_and_not_quoted(tmp_path):
    (file := tmp_path / "a.yaml").write_text(
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  a: !hunter2\n"
    )
    with pytest.raises(InputError, match=r"a\.yaml:5: .*quote a value that starts with !") as raised:
        load(Input(files=(str(file),)), print)
    assert "hunter2" not in str(raised.value)
