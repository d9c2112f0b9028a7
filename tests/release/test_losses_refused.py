"""Runs that would lose something are refused before their first write."""

import base64

import pytest

from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
STRING = {"type": "string"}


def test_an_object_in_an_unread_subfolder_is_not_pruned(kube, proxy, kx):
    kx.write(o.config_map(), name="deploy/settings.yaml")
    kx.write(o.service(), name="deploy/web/service.yaml")
    (kx.folder / "deploy/web/values.yaml").write_text("a: [")
    folder = ("-f", kx.folder / "deploy", *PRUNE)
    kx.apply(*folder, o.secret(), "-R", "--exclude", "values.yaml")
    proxy.log.clear()
    for command in (kx.diff, kx.apply):
        assert "service.yaml:2: service/web is here but was not read" in command(*folder, code=2).err
    assert not proxy.writes()
    assert kx.apply(*folder, o.service()).actions["Secret/login"] == "pruned"
    assert kx.apply(*folder, "--exclude", "web").actions["Service/web"] == "pruned"


@pytest.mark.parametrize("content", [b"", b"\n", "\r\n".encode("utf-16")])
def test_nothing_is_pruned_while_a_file_is_blank(kube, kx, content):
    kx.write(o.config_map(), name="deploy/settings.yaml")
    emptied, folder = kx.write(o.service(), name="deploy/web.yaml"), ("-f", kx.folder / "deploy", *PRUNE)
    kx.apply(*folder)
    emptied.write_bytes(content)
    assert "web.yaml: it gave no object, so service/web would be pruned" in kx.apply(*folder, code=2).err
    assert kx.diff(*folder, "--allow-empty").actions["Service/web"] == "pruned"
    emptied.write_text("# The Service has moved.\n")
    assert kx.apply(*folder).actions["Service/web"] == "pruned"


@pytest.mark.parametrize("flags", [(), SET])
def test_piped_helm_output_replaces_no_password(kube, kx, flags):
    def piped(password, motto="two words"):
        file = kx.write(
            o.config_map(data={"a": motto}), o.edited(o.secret(value=password), {"stringData": {"m": motto}})
        )
        file.write_text(file.read_text().replace("---\n", "---\n# Source: shop/templates/all.yaml\n"))
        return "-f", file, *flags

    kx.apply(*piped("first"))
    kx.apply(*piped("first", "other words"))
    for command in (kx.diff, kx.apply):
        said = command(*piped("second"), code=2).err
        assert "--ignore secret/login:data.password" in said and "--allow-loss secret/login" in said
    assert kube.get(o.config_map())["data"] == {"a": "other words"}
    kx.apply(*piped("second"), "--ignore", "secret/login:data.password")
    assert kube.get(o.secret())["data"]["password"] == base64.b64encode(b"first").decode()
    kx.apply(*piped("second"), "--allow-loss", "secret/login")
    if flags:
        kx("rollback", *SET, "--to", 1)


def chart(folder, hook=None, **values):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    data = "".join(f"  {key}: {{{{ {value} | b64enc }}}}\n" for key, value in values.items())
    marks = f", annotations: {{helm.sh/hook: '{hook}'}}" if hook else ""
    head = '{{ $ca := genCA "shop" 1 }}' if "$ca" in data else ""
    text = f"{head}\napiVersion: v1\nkind: Secret\nmetadata: {{name: login{marks}}}\ndata:\n{data}"
    (folder / "templates/login.yaml").write_text(text)
    return "--chart", folder, *SET, o.config_map()


@pytest.mark.usefixtures("helm")
@pytest.mark.parametrize("hook", [None, "pre-install,pre-upgrade"])
def test_a_chart_replaces_no_password_that_it_generates(kube, kx, hook):
    given = chart(kx.folder / "chart", hook, password="randAlphaNum 16", user='"shop"')
    kx.apply(*given)
    before = kube.get(o.secret())
    for command in (kx.diff, kx.apply):
        assert "would replace password: the chart makes a new one" in command(*given, code=2).err
    assert kube.get(o.secret()) == before
    kx.apply(*given, "--allow-loss", "secret/login")
    assert kube.get(o.secret())["data"] != before["data"]


@pytest.mark.usefixtures("helm")
def test_a_generated_password_is_found_among_the_objects_of_one_line(kube, kx):
    given = chart(kx.folder / "chart")
    item = "{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: '%s'} }"
    items = ", ".join([item % ("login", "{{ randAlphaNum 16 }}"), item % ("other", "fixed")])
    (kx.folder / "chart/templates/login.yaml").write_text(f"{{apiVersion: v1, kind: List, items: [{items}]}}")
    kx.apply(*given)
    assert "secret/login: this would replace password" in kx.apply(*given, code=2).err


@pytest.mark.usefixtures("helm")
def test_a_chart_may_renew_certificates_and_hashes_and_change_given_values(kube, kx):
    renewed = {"crt": "$ca.Cert", "key": "$ca.Key", "hash": 'htpasswd "admin" "x"'}
    kx.apply(*chart(kx.folder / "chart", password='"first"', **renewed))
    ran = kx.apply(*chart(kx.folder / "chart", password='"second"', **renewed))
    assert len(next(each for each in ran.results if each["kind"] == "Secret")["changes"]) == 4


@pytest.mark.usefixtures("helm")
def test_a_secret_that_is_only_an_install_hook_is_made_once(kube, proxy, kx):
    given = chart(kx.folder / "chart", "pre-install", password="randAlphaNum 16")
    proxy.once(lambda each: each.is_write and each.body["metadata"]["name"] == "settings", 400)
    kx.apply(*given, code=3)
    before = kube.get(o.secret())
    kx.apply(*given)
    assert kube.get(o.secret()) == before


def schema(group, *fields):
    return o.crd(group, spec={"type": "object", "properties": dict.fromkeys(fields, STRING)})


def test_a_crd_drops_no_field_that_is_in_use(kube, kx, unique):
    ours, theirs = o.widget(unique, "ours", spec={"b": "1"}), o.widget(unique, "theirs", spec={"a": "1"})
    kx.apply(schema(unique, *"abcd"), ours, o.widget(unique, "leaver", spec={"c": "1"}), *PRUNE)
    kube.create(theirs)
    rewritten = o.widget(unique, "ours", spec={"a": "1"})
    assert "spec.c, which the server would remove from widget" in kx.apply(schema(unique, "a"), rewritten, code=2).err
    kx.apply(schema(unique, "a"), rewritten, *PRUNE)
    for flags in ((), ("--read-only",)):
        assert f"--allow-loss crd/widgets.{unique}.example.com" in kx.diff(schema(unique, "b"), *flags, code=2).err
    assert kube.get(theirs)["spec"] == {"a": "1"}
    kx.apply(schema(unique, "b"), "--allow-loss", "crd/widgets.*")


def test_a_crd_drops_no_field_of_objects_that_cannot_be_listed(kube, proxy, kx, unique):
    kx.apply(schema(unique, "a", "b"))
    proxy.always(lambda each: each.path.endswith("/widgets"), 403)
    kx.apply(schema(unique, "a", "b", "c"))
    assert "cannot be checked" in kx.apply(schema(unique, "a"), code=2).err


def test_scaling_down_deletes_no_claim_unasked(kube, kx):
    spec = {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": o.claim("none")["spec"]}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    db = o.deployment("db", "StatefulSet", {"replicas": 1, **spec})
    kx.apply(db)
    kube.kubectl("scale", "sts/db", "--replicas=3")
    assert "from 3 replicas to 1 would delete claims" in kx.apply(db, code=2).err
    assert kx.apply(db, "--allow-loss", "sts/db").result["action"] == "replaced"


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize("owner", ["set", "release"])
def test_an_object_of_another_owner_fails_the_run_before_its_first_write(kube, proxy, kx, owner, is_new):
    late = o.annotated(o.service(), {"kapplyx/wave": "1"})
    if owner == "set":
        kx.apply(late, "--set", "theirs")
    else:
        kube.create(o.annotated(late, {"meta.helm.sh/release-name": "theirs"}))
    if not is_new:
        kx.apply(o.secret(), *SET)
    proxy.log.clear()
    ran = kx.apply(o.config_map(), late, *SET, code=3)
    assert ran.actions == {"ConfigMap/settings": "skipped", "Service/web": "failed"} and not proxy.writes()
    assert "theirs" in ran.results[1]["error"]


def test_a_secret_that_cannot_be_judged_is_not_written(kube, proxy, kx):
    kx.apply(o.secret())
    file = kx.write(o.secret(value="second"))
    file.write_text(file.read_text().replace("---\n", "---\n# Source: shop/templates/login.yaml\n"))
    proxy.always(lambda each: each.method == "GET" and each.path.endswith("/login"), 400)
    proxy.log.clear()
    kx.apply("-f", file, o.config_map(), code=3)
    assert not proxy.writes()


def test_sync_spares_what_apply_spares(kube, kx):
    kx.write(o.config_map(), name="deploy/settings.yaml")
    file, folder = kx.write(o.claim("none"), name="deploy/data.yaml"), kx.folder / "deploy"
    process = kx.start("sync", "-f", folder, *PRUNE)
    process.says("Watching 2 objects")
    file.unlink()
    process.says("--allow-loss pvc/data")
    assert eventually(lambda: kube.alive(o.claim("none")))
