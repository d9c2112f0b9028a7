import os
import subprocess
import sys
import warnings

import pytest
from urllib3.exceptions import InsecureRequestWarning

import kapplyx
from tests.support import objects as o


def test_load_apply_and_select(kube, kx, unique):
    (manifest,) = kapplyx.load_manifests(kx.write(o.config_map(labels={"app": "shop"})))
    assert kapplyx.Selector.parse("app=shop").matches(manifest.body["metadata"]["labels"])
    with kapplyx.connect() as cluster:
        assert (cluster.context, cluster.server, cluster.namespace) == ("test", kube.server, unique)
        assert kapplyx.create_or_replace(cluster, manifest).action == kapplyx.Action.CREATED
        result = kapplyx.create_or_replace(cluster, o.config_map(), dry_run=True)
        assert result.ref == kapplyx.Ref("", "ConfigMap", unique, "settings")
        (change,) = result.changes
        assert (change.path, change.op, change.old) == (("metadata", "labels", "app"), "remove", "shop")
        assert kapplyx.create_or_replace(cluster, o.config_map(), keep=["metadata.labels"]).action == "unchanged"
        assert kapplyx.create_or_replace(cluster, o.config_map("Bad Name")).action == "failed"
        with pytest.raises(kapplyx.InputError, match="kind is missing"):
            kapplyx.create_or_replace(cluster, {"apiVersion": "v1", "metadata": {"name": "a"}})


def test_no_cluster():
    with pytest.raises(kapplyx.ClusterError):
        kapplyx.connect()


def test_a_host_program_never_sees_a_hollow_kubernetes_package(kube):
    script = """
import sys, kapplyx

hollow = []

def look(event, args):
    package = sys.modules.get("kubernetes")
    if event == "import" and package and "__builtins__" not in vars(package):  # its __init__ was never run
        hollow.append(args[0])

sys.addaudithook(look)
kapplyx.connect()
import kubernetes
assert kubernetes.config.load_kube_config and not hollow, hollow
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_only_the_command_line_silences_warnings_about_unverified_tls(kube, kx, use_config):
    use_config(kube.config({"server": kube.server, "insecure-skip-tls-verify": True}))
    with warnings.catch_warnings(record=True) as caught, kapplyx.connect():
        warnings.warn("the host's own request", InsecureRequestWarning, stacklevel=1)
    assert "the host's own request" in [str(each.message) for each in caught]
    assert kx.start("list", "namespaces").finish().err == ""


def test_the_command_line_imports_little(kube, kx):
    ran = kx.start("apply", o.config_map(), env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).finish()
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert ran.code == 0 and "kubernetes.client.rest" in imported and not {"requests", "deepdiff", "rich"} & imported


def test_a_whole_release_with_the_guards_of_the_command_line(kube, unique):
    home = f"{unique}-new"
    where = {"namespace": home, "set_name": "shop"}
    with kapplyx.connect() as cluster:
        given = [o.config_map(labels={"a": "b"}), o.secret(), o.namespace(home)]
        assert kapplyx.diff(cluster, given, **where).summary == {"created": 3}
        report = kapplyx.apply(cluster, given, atomic=True, **where)
        assert (report.ok, report.revision, report.results[0].source) == (True, 1, kapplyx.Source("<object 3>"))
        found = kapplyx.list_objects(cluster, "cm", namespace=home, selector=kapplyx.Selector.parse("a"))
        assert [each["data"] for each in found] == [{"a": "1"}]
        for manifests, more, message in (
            ([], {"prune": True}, "no objects"),
            (given[2:], {"prune": True, "max_prune": 1}, "more than --max-prune"),
            ([o.secret(namespace="other")], {}, "contradicts"),
            (given[0], {}, "must be a list"),
        ):
            with pytest.raises(kapplyx.InputError, match=message):
                kapplyx.apply(cluster, manifests, **where, **more)
        assert not kapplyx.apply(cluster, [o.config_map("Bad")], **where).ok
        assert kapplyx.delete(cluster, given[:1], namespace=home).summary == {"deleted": 1}
        assert kapplyx.delete(cluster, **where, dry_run=True).summary == {"deleted": 2}


def test_a_programs_own_client_and_models(kube, unique):
    from kubernetes import client, config

    own = config.new_client_from_config_dict(kube.config(), persist_config=False)
    metadata = client.V1ObjectMeta(name="model", namespace=unique)
    with kapplyx.connect(api_client=own) as cluster:
        models = [client.V1ConfigMap(metadata=metadata, binary_data={"a": "eA=="}), client.V1Role(metadata=metadata)]
        assert kapplyx.apply(cluster, models).summary == {"created": 2}
        assert kapplyx.create_or_replace(cluster, models[0]).action == "unchanged"
    assert kube.get(o.config_map("model"))["binaryData"] == {"a": "eA=="}
    own.set_default_header("Impersonate-User", "nobody")
    with pytest.raises(kapplyx.KapplyxError, match='User "nobody"'):
        kapplyx.list_objects(kapplyx.connect(api_client=own), "secrets")


def test_every_exported_name_is_there_and_no_other():
    assert all(getattr(kapplyx, name) for name in kapplyx.__all__)
    assert set(kapplyx.__all__) <= set(dir(kapplyx)) and not hasattr(kapplyx, "execute")


def test_one_path_or_group_may_be_given_as_a_text(kube):
    kube.create(o.config_map(data={"a": "1", "theirs": "2"}), by="kubectl")
    with kapplyx.connect(as_user="admin", as_groups="system:masters") as cluster:
        assert not kapplyx.create_or_replace(cluster, o.config_map(), keep="data").error
    assert kube.get(o.config_map())["data"]["theirs"] == "2"
