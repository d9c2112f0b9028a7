import subprocess
import sys

import pytest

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
        assert result.changes == (kapplyx.FieldChange(("metadata", "labels", "app"), "remove", "shop"),)
        assert kapplyx.create_or_replace(cluster, o.config_map(), keep=["metadata.labels"]).action == "unchanged"
        assert kapplyx.create_or_replace(cluster, o.config_map("Bad Name")).action == "failed"
        with pytest.raises(kapplyx.InputError, match="kind is missing"):
            kapplyx.create_or_replace(cluster, {"apiVersion": "v1", "metadata": {"name": "a"}})


def test_no_cluster():
    with pytest.raises(kapplyx.ClusterError):
        kapplyx.connect()


def test_the_kubernetes_package_still_imports_whole_after_a_run(kube):
    script = """
import sys, kapplyx
kapplyx.connect()
assert not {"requests", "deepdiff"} & sys.modules.keys()
import kubernetes
assert kubernetes.config.load_kube_config and kubernetes.utils.parse_quantity("1k") == 1000
"""
    subprocess.run([sys.executable, "-c", script], check=True)
