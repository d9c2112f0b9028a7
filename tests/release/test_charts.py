"""`--chart`, with the real Helm."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import HANG, Proxy
from tests.support.running import ROOT

pytestmark = pytest.mark.usefixtures("helm", "kube")

FOLDER = ROOT / "fixtures" / "chart"
SET = ("--set", "wiki")
CHART = ("--chart", FOLDER, *SET, "--prune")
NEWER = ("--set-value", "image=app:2")
RANDOM = ("--set-value", "alwaysRestart=true")


def extra(*objects):
    texts = [each if isinstance(each, str) else json.dumps(each) for each in objects]
    return f"--helm-arg=--set-json=extra={json.dumps(texts)}"


def password(kube):
    return kube.get(o.secret())["data"]["password"]


def image(kube):
    return kube.get(o.deployment())["spec"]["template"]["spec"]["containers"][0]["image"]


def is_lookup(exchange):
    return exchange.path.endswith("/secrets/login")


def viewer(kube):
    kube.grant("viewer", ["get", "list"], ["configmaps", "services", "deployments"])
    return "--as", "viewer"


def test_a_password_outlives_upgrades_and_a_rollback(kube, kx, monkeypatch):
    templates = {each["kind"]: each["template"] for each in kx.apply(*CHART).results}
    assert (templates["Secret"], templates["Deployment"]) == ("wiki/templates/login.yaml", "wiki/templates/web.yaml")
    first = password(kube)
    assert kx.apply(*CHART).json["summary"] == {"unchanged": 3}
    assert "replaced (wiki/templates/web.yaml" in kx("diff", *CHART, *NEWER, code=1).out
    monkeypatch.setenv("GITHUB_SHA", "abc")
    kx.apply(*CHART, *NEWER)
    kx.apply(*CHART, "--set-value", "image=app:3", "--note", "mine")
    assert [each["note"] for each in kx.history(*SET)][1:] == ["wiki 2.1.0, abc", "mine"]
    assert kx("rollback", *SET, "-o", "json").results[0]["template"] == "wiki/templates/login.yaml"
    assert (password(kube), image(kube)) == (first, "app:2")


def test_the_readmes_first_example(kx, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = re.findall(
        r"^\$ kapplyx (.*?)\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL
    )[0]
    assert kx(*command.split()).out == shown


def test_the_chart_is_told_of_the_cluster_and_whether_it_is_an_upgrade(kube, kx, unique, helm, tmp_path):
    kube.define(o.crd(unique))
    has = f"{{{{ .Capabilities.APIVersions.Has `{unique}.example.com/v1/Widget` }}}}"
    told = o.config_map(data={"a": f"{has} {{{{ .Capabilities.KubeVersion.Minor }}}} {{{{ .Release.IsUpgrade }}}}"})
    told = o.annotated(told, {"helm.sh/resource-policy": "keep"})
    helm("package", FOLDER, "-d", tmp_path)
    archive, minor = ("--chart", tmp_path / "wiki-2.1.0.tgz", *SET), kube.must("GET", "/version")["minor"]
    for is_upgrade in ("false", "true", "false"):
        kx.apply(*archive, extra(told))
        assert kube.get(told)["data"]["a"] == f"true {minor} {is_upgrade}"
        if is_upgrade == "true":
            assert kx.history(*SET)[0]["note"] == "wiki 2.1.0"
            kx.delete(*SET)


def test_a_new_kind_and_its_object_and_a_hook_come_together(kube, kx, unique):
    kx.apply(*CHART)
    first, hook = password(kube), o.config_map("hook", annotations={"helm.sh/hook": "pre-upgrade"})
    more = extra(o.crd(unique), o.widget(unique), hook)
    assert "ConfigMap/hook" not in kx.diff(*CHART, more, "--helm-arg=--no-hooks").actions
    ran = kx.apply(*CHART, more)
    assert ran.json["summary"] == {"created": 3, "unchanged": 3} and password(kube) == first
    assert all(each["template"].startswith("wiki/templates/") for each in ran.results)
    assert kx.apply(*CHART, more).json["revision"] is None


@pytest.mark.parametrize(("sign", "value"), [("|", "text\n"), ("|-", "text")])
def test_the_end_of_a_text_is_the_same_beside_a_new_kind(kube, kx, unique, sign, value):
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n  a: {sign}\n    text\n"
    kx.apply(*CHART, extra(text, o.crd(unique), o.widget(unique)))
    assert kube.get(o.config_map())["data"] == {"a": value}


def test_n_is_only_a_default_and_files_come_along(kube, kx, unique):
    kube.create(o.namespace(other := f"{unique}-other"))
    ran = kx.apply(*CHART, "-n", unique, extra(o.config_map(namespace=other)), o.config_map("mine"))
    homes = {each["name"]: each["namespace"] for each in ran.results}
    assert homes == {"login": unique, "web": unique, "mine": unique, "settings": other}


def test_a_run_that_starts_again_renders_again(kube, proxy, kx):
    def install_first():
        kx.start("apply", *CHART).finish()
        found.append(password(kube))

    found = []
    proxy.once(lambda each: each.is_write and each.path.endswith("/configmaps"), install_first)
    assert kx.start("apply", *CHART).finish().code == 0
    assert found == [password(kube)]


def test_only_a_read_only_review_does_without_lookups_and_its_plan_holds(kube, kx, tmp_path):
    kx.apply(*CHART)
    first, plan, who = password(kube), tmp_path / "plan.json", viewer(kube)
    for command in ("apply", "diff"):
        assert "is forbidden" in kx(command, *CHART, *who, code=2).err
    review = kx.diff(*CHART, *NEWER, *RANDOM, *who, "--read-only", "--save-plan", plan)
    assert "without lookups" in review.err and password(kube) == first
    unknown = [each for result in review.results for each in result["changes"] if each.get("knownAtApply")]
    assert [(each["path"][-1], each["new"]) for each in unknown] == [("started-by", "(known at apply)")]
    kx.apply(*CHART, *RANDOM, "--set-value", "image=app:3", "--plan", plan, code=3)
    kx.apply(*CHART, *RANDOM, *NEWER, "--plan", plan)
    assert (password(kube), image(kube)) == (first, "app:2")
    assert "known at" not in json.dumps(kube.get(o.deployment()))


@pytest.mark.parametrize("fallback", ["randAlpha 9", "print `none`"])
def test_a_checksum_over_a_forbidden_lookup_is_no_drift_if_that_is_allowed(kube, kx, fallback, tmp_path):
    found = "dig `data` `password` `` (lookup `v1` `Secret` .Release.Namespace `login`)"
    checksum = f"{{{{ {found} | default ({fallback}) | sha256sum }}}}"

    def summed(value):
        return {"spec": {"template": {"metadata": {"annotations": {"checksum/password": value}}}}}

    api = o.edited(o.deployment("api"), summed(checksum))
    hook = o.config_map("hook", {"a": "{{ uuidv4 }}"}, annotations={"helm.sh/hook": "pre-upgrade"})
    given, drift = (*CHART, extra(api, hook)), (*viewer(kube), "--read-only")
    kx.apply(*given)
    kx.apply(*given)  # now the lookup finds the password
    assert "what the chart looks up" in kx.diff(*given, *drift).err
    drift += ("--allow-unread",)
    assert "checksum/password" in kx.diff(*given, *drift, code=0).err
    plan = tmp_path / "plan.json"
    assert kx.diff(*given, *NEWER, *drift, "--save-plan", plan).json["summary"]["replaced"] >= 1
    kx.apply(*given, *NEWER, "--plan", plan)
    kube.patch(api, summed("abcdef"), by="kubectl-edit")
    assert kx.diff(*given, *NEWER, *drift).actions["Deployment/api"] == "replaced"


def test_a_plan_holds_for_the_values_inside_a_random_text(kx, tmp_path):
    plan, values = tmp_path / "plan.json", tmp_path / "values.yaml"
    given = *CHART, "--values", values, extra(o.config_map(data={"a": "{{ uuidv4 }} {{ .Values.debug }}"}))
    values.write_text("debug: false")
    kx.diff(*given, "--save-plan", plan)
    values.write_text("debug: true")
    assert "values differ" in kx.apply(*given, "--plan", plan, code=3).err


def test_a_plan_holds_for_an_object_with_a_random_name(kube, kx, tmp_path):
    plan, named = tmp_path / "plan.json", o.config_map("c-{{ randNumeric 9 }}")
    kx.diff(*CHART, extra(named), "--save-plan", plan)
    kx.apply(*CHART, extra(o.edited(named, {"data": {"a": "2"}})), "--plan", plan, code=3)
    assert kx.apply(*CHART, extra(named), "--plan", plan).json["summary"] == {"created": 4}


@pytest.mark.parametrize("flags", [("--context", "test"), ("--sandbox",)])
def test_no_variable_sends_helm_elsewhere(kube, kx, monkeypatch, use_config, flags):
    elsewhere = Proxy(kube)
    config, other = kube.config(), kube.config({"server": elsewhere.url}, name="other")
    use_config(other | {key: config[key] + other[key] for key in ("contexts", "clusters", "users")})
    variables = {"KUBEAPISERVER": elsewhere.url, "KUBECONTEXT": "other", "KUBETOKEN": "x", "KUBEASUSER": "nobody"}
    variables |= {"KUBEASGROUPS": "none", "KUBECAFILE": "none", "KUBETLS_SERVER_NAME": "none", "NAMESPACE": "none"}
    for name, value in variables.items():
        monkeypatch.setenv(f"HELM_{name}", value)
    assert kx.apply(*CHART, *flags).json["summary"] == {"created": 3}
    elsewhere.close()
    assert not elsewhere.connections


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ((*CHART, extra(o.config_map("{{ fail `no licence key` }}"))), "no licence key"),
        ((*CHART, extra(o.config_map(labels={"a": 1}))), "(from wiki/templates/extra.yaml)"),
        ((*CHART, "--helm-arg=--dry-run=client"), "does not take --dry-run="),
        ((*CHART, "--helm-arg=--set-string"), "does not take --set-string."),
        ((*CHART, "--values", "./missing.yaml"), "missing.yaml"),
        ((*CHART, "--values", os.devnull), "pass --allow-empty"),
        ((*CHART, f"--helm-arg=--set-file=image={os.devnull}"), "pass --allow-empty"),
        ((*CHART, "--helm-arg=--values="), "is blank"),
        ((*CHART, "--values", "/dev/zero"), "larger than 16 MB"),
        ((*CHART, "--plan", "/dev/zero"), "larger than 256 MB"),
        ((*CHART, "-f", "-", "--values", "/dev/stdin"), "cannot both read stdin"),
        ((*CHART, "--plan", "/dev/fd/0", "--helm-arg=--set-file=a=-"), "cannot both read stdin"),
        ((*CHART, "--values", FOLDER / "templates" / "login.yaml"), "login.yaml"),
        ((*CHART, "--version", "1.2.3"), "--chart-version"),
        ((*CHART, "--version=1.2.3"), "--chart-version"),
        (("--chart", FOLDER), "needs --set"),
        (("--values", "a.yaml", o.config_map()), "--values needs --chart"),
    ],
)
def test_bad_input_writes_nothing(proxy, kx, flags, says):
    assert says in kx("apply", *flags, code=2).err and not proxy.writes()


def test_without_helm(kx, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs helm on PATH" in kx("apply", *CHART, code=2).err


@pytest.mark.parametrize(
    ("flag", "content"), [("--values=", b"image: app:7"), ("--helm-arg=--set-file=image=", b"app:7")]
)
def test_values_from_a_pipe_last_for_every_render(kx, flag, content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    ran = kx("diff", *CHART, f"{flag}/dev/fd/{reading}", "--values", os.devnull, "--allow-empty", code=1)
    os.close(reading)
    assert "image: app:7" in ran.out


def test_a_signal_ends_helm_too(proxy, kx):
    proxy.once(is_lookup, HANG)
    process = kx.start("apply", *CHART)
    eventually(lambda: not proxy.armed)
    children = [each.parent for each in Path("/proc").glob("[0-9]*/stat") if parent_in(each) == process.popen.pid]
    assert children and process.finish(signal.SIGTERM, 10).code == 143
    assert not any(each.exists() for each in children) and not proxy.writes()


def parent_in(stat):
    with suppress(OSError):
        return int(stat.read_text().rpartition(")")[2].split()[1])


def test_a_takeover_by_piped_output_names_what_is_left(kube, kx, helm, tmp_path):
    helm("install", "wiki", FOLDER, extra(o.config_map("old")).removeprefix("--helm-arg="))
    (file := tmp_path / "piped.yaml").write_text(helm("template", "wiki", FOLDER))
    assert "also has configmap/old, which" in kx.apply("-f", file, *SET, "--ignore", "secret:data").err


def test_a_password_that_is_generated_on_install_outlives_the_set(kube, kx):
    old = "(lookup `v1` `Secret` .Release.Namespace `key`).data.password"
    value = f"{{{{ if .Release.IsInstall }}}}{{{{ randAlpha 9 | b64enc }}}}{{{{ else }}}}{{{{ {old} }}}}{{{{ end }}}}"
    given = *CHART, extra(key := o.make("v1", "Secret", "key", data={"password": value}))
    kx.apply(*given)
    first = kube.get(key)["data"]
    kx.delete(*SET, "--orphan")
    kx.apply(*given)
    assert kube.get(key)["data"] == first


def test_a_pipe_does_not_replace_a_generated_value(kx, helm, tmp_path):
    file = tmp_path / "piped.yaml"
    for code in (0, 2):
        file.write_text("Pulled: example.com/wiki:2.1.0\nDigest: sha256:00\n" + helm("template", "wiki", FOLDER))
        ran = kx.apply("-f", file, code=code)
    assert "secret/login: this would replace password" in ran.err


def test_a_password_among_the_values_is_masked_in_helms_errors_in_diffs_and_in_the_history(kx):
    given = ("--set-value", "auth.token=planted-value")
    failing = extra(o.config_map(data={"a": "{{ fail (print `too weak: ` .Values.auth.token) }}"}))
    assert "too weak: ***" in kx.apply(*CHART, *given, failing, code=2).err
    quoting = extra(o.config_map(data={"a": "Bearer {{ .Values.auth.token }}"}))
    assert "Bearer ***" in kx.diff(*CHART, *given, quoting).out
    kx.apply(*CHART, *given, quoting)
    assert "Bearer ***" in kx("show", *SET).out
