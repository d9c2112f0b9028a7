"""Reading a project file. No cluster is needed."""

import json
import random
from pathlib import Path

import pytest
import typer

from kapplyx import cli
from kapplyx.commandline import flags, set_keys
from kapplyx.commandline.set_flags import SetFlags
from kapplyx.core.errors import InputError
from kapplyx.project.file import ProjectFile
from kapplyx.project.keys import schema
from kapplyx.project.pinning import context_for
from kapplyx.project.variables import Variables
from tests.support.running import ROOT
from tests.test_docs import blocks

FILE = """\
name: shop
environments:
  staging: {context: staging}
  prod:
    server: https://prod.example.com
    vars: {tag: "2.10", image: "app:${tag}", safe: true}
defaults: {namespace: shop, prune: true, max-prune: 3, values: values.yaml}
sets:
  db:
    chart: ./chart
    set-value: ["image=${image}", "text=$${x}-${env}"]
    atomic: ${safe}
  web:
    filename: web
    prune: false
    needs: [db, preview]
  preview:
    filename: [web]
    environments: staging
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("deploy/chart", "deploy/web"):
        Path(name).mkdir(parents=True)
    Path("deploy/values.yaml").write_text("a: 1")

    def read(text=FILE, var=(), named=(), given=None):
        Path("deploy/kapplyx.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        project = ProjectFile("deploy/kapplyx.yaml", set_keys.keys(Path("deploy"))).project("prod", var)
        built = {
            name: set_keys.flags_of(each.settings, given, dict.fromkeys(named), waits=False)
            for name, each in project.sets.items()
        }
        return project, built

    return read


def test_a_set_has_its_own_keys_the_defaults_that_fit_it_and_paths_from_the_file(read):
    project, built = read()
    db, web = built["db"], built["web"]
    assert project.needs == {"db": [], "web": ["db"]} and project.sets["db"].namespace == "shop"
    assert (db.charts.chart, db.charts.values) == ("deploy/chart", ["deploy/values.yaml"])
    assert (db.charts.set_value, db.rollout.atomic) == (["image=app:2.10", "text=${x}-prod"], True)
    assert (db.writing.prune, db.writing.max_prune) == (True, 3)
    assert (web.writing.prune, web.writing.max_prune, web.charts.values) == (False, None, None)


def test_the_command_line_replaces_the_file(read):
    given = SetFlags(*(kind() for kind in SetFlags.__annotations__.values()))
    given.writing.timeout = "1m"
    _, built = read(var=["tag=${3}"], named=["prune", "timeout"], given=given)
    assert [(each.writing.prune, each.writing.timeout) for each in built.values()] == [(False, "1m")] * 2
    assert built["db"].charts.set_value[0] == "image=app:${3}"


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("\n", "\r\n"),
        f"---\n{FILE}---\n# end\n",
        FILE.replace("prune: true", "prune: yes").replace("max-prune: 3", "max-prune: '3'"),
        FILE.replace("  web:\n", "  web: &web\n").replace("filename: [web]", "<<: *web\n    needs:"),
    ],
    ids=["BOM", "UTF-16", "CRLF", "empty documents", "other spellings", "merge key"],
)
def test_a_file_as_people_save_it(read, saved):
    def plain(built):
        return {name: [vars(group) for group in each] for name, each in built.items()}

    assert plain(read(saved)[1]) == plain(read()[1])


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("prune: false", "prun: false", 15, "there is no key prun; did you mean prune?"),
        ("prune: false", "version: '1'", 15, "did you mean chart-version?"),
        ("prune: false", "installed: false", 15, "did you mean environments?"),
        ("prune: false", "dry-run: true", 15, "there is no key dry-run"),
        ("prune: false", "prune: maybe", 15, "true or false"),
        ("prune: false", "prune:", 15, "prune has no value"),
        ("prune: false", "filename: web", 15, "filename"),
        ("prune: false", "timeout: soon", 15, "is not a duration"),
        ("prune: false", "concurrency: 0", 15, "from 1 to 256"),
        ("prune: false", "preflight: never", 15, "off, warn, fail"),
        ("prune: false", "namespace: Shop", 15, "not a namespace name"),
        ("prune: false", 'note: "a\\0"', 15, "NUL"),
        ("prune: false", "note: [a]", 15, "one value, and not a list"),
        ("atomic: ${safe}", "chart-version: 1.10", 12, 'write "1.10"'),
        ("atomic: ${safe}", "chart-version: 2", 12, 'write "2"'),
        ('"2.10"', "2.10", 6, 'write "2.10"'),
        ('"2.10"', "010", 6, 'write "010"'),
        ('"2.10"', '"${image}"', 11, "without end"),
        ("${safe}", "${save}", 12, "did you mean safe?"),
        ("${safe}", "${HOME}", 12, "HOME is set neither"),
        ("${safe}", "${safe", 12, "write $${"),
        ("[db, preview]", "[dbb]", 16, "no set dbb; did you mean db?"),
        ("atomic: ${safe}", "needs: web", 12, "db needs web needs db"),
        ("environments: staging", "environments: stage", 19, "did you mean staging?"),
        ("filename: web", "filename: wbe", 14, "there is no deploy/wbe; did you mean web?"),
        ("./chart", "./chrat", 10, "did you mean chart?"),
        ("atomic: ${safe}", "helm-arg: --set-file=a=key", 12, "there is no deploy/key"),
        ("{context: staging}", "{}", 3, "needs a context, a server or both"),
        ("namespace: shop, ", "", 9, "the set db has no namespace"),
        ("  preview:", "  Preview:", 17, "is not a name"),
        ("name: shop", "name: my shop", 1, "is not a name"),
        ("sets:", "---\nsets:", 9, "one YAML document"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, old, new, line, said):
    with pytest.raises(InputError) as raised:
        read(FILE.replace(old, new))
    problem = raised.value.problems[0]
    assert said in problem.message and problem.source.line == line


@pytest.mark.parametrize(
    ("var", "said"), [("tga=1", "did you mean tag?"), ("tag=", "is blank"), ("env=a", "cannot set"), ("tag", "=VALUE")]
)
def test_a_bad_var_is_refused(read, var, said):
    with pytest.raises(InputError, match=said):
        read(var=[var])


def test_variables_that_multiply_are_refused():
    doubling = {f"v{n}": f"${{v{n + 1}}}" * 10 for n in range(12)} | {"v12": "x"}
    with pytest.raises(InputError, match="longer than"):
        Variables("prod", doubling, {}).replace("${v0}")


def test_escaped_text_comes_back_as_it_was():
    for seed in range(200):
        text = "".join(random.Random(seed).choices(["$", "{", "}", "${env}", "a", "\\1"], k=8))
        assert Variables("prod", {}, {}).replace(text.replace("${", "$${")) == text


def test_every_flag_of_apply_is_a_key_or_is_about_one_run():
    of_a_run = {*flags.HEADINGS["Project"].split(), *flags.HEADINGS["Sandbox"].split(), "--plan", "--dry-run", "--diff"}
    of_a_run |= {*f"{flags.HEADINGS['Cluster']} {flags.HEADINGS['Output']} --set --default-namespace".split()}
    names = {max(each.opts, key=len) for each in typer.main.get_command(cli.app).commands["apply"].params}
    assert {f"--{key}" for key in set_keys.keys(Path())} == names - of_a_run | {"--namespace"}


def test_the_schema_that_ships_is_current():
    shipped = json.loads((ROOT / "kapplyx/project/schema.json").read_text())
    assert shipped == schema(set_keys.keys(Path())), "run make schema"


SERVERS = {"a": "https://PROD.example.com:443/", "b": "prod.example.com", "other": "https://prod.example.com/k8s/c-2"}


@pytest.mark.parametrize(
    ("pinned", "asked", "current", "expected"),
    [
        ("context: other", None, "a", "other"),
        ("context: other", "a", "a", "pinned to the context other"),
        ("context: othre", None, "a", "did you mean other?"),
        ("server: https://prod.example.com", None, "b", "b"),
        ("server: https://prod.example.com", "a", "b", "a"),
        ("server: https://prod.example.com", None, "other", "pick one with --context: a, b"),
        ("server: https://prod.example.com", "other", "a", "but the context other has"),
        ("server: https://prod.example.com/k8s/c-2", None, "a", "other"),
        ("server: http://prod.example.com", None, "a", "no context of the kubeconfig has"),
        ("server: https://prod.example.com\n    context: other", None, "a", "but the context other has"),
        ("server: 'https://'", None, "a", "no URL"),
    ],
)
def test_the_context_is_the_one_that_the_environment_pins(read, pinned, asked, current, expected):
    project, _ = read(FILE.replace("server: https://prod.example.com", pinned))
    if expected in SERVERS:
        assert context_for(project, asked, current, SERVERS) == expected
    else:
        with pytest.raises(InputError) as raised:
            context_for(project, asked, current, SERVERS)
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("page", "block"), [("../README.md", 0), ("reference/project.md", 0), ("guides/move-from-helmfile.md", 1)]
)
def test_the_manuals_examples_are_valid(tmp_path, page, block):
    (file := tmp_path / "kapplyx.yaml").write_text(blocks(f"docs/{page}", "yaml")[block])
    assert ProjectFile(str(file), set_keys.keys(tmp_path)).project("prod", ()).needs == {"db": [], "web": ["db"]}
