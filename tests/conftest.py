"""Each test worker gets a real control plane, and each test a namespace on it.

KAPPLYX_TEST_KUBE_VERSION picks another Kubernetes release, and KAPPLYX_TEST_HELM_VERSION another Helm.
"""

import json
import os
import secrets
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from bench.helm import locate as locate_helm
from kapplyx.core.events import ignore
from kapplyx.sandbox import lifecycle
from kapplyx.sandbox.binaries import locate
from tests.support import objects, shop
from tests.support.admission import Webhook
from tests.support.kube import Kube
from tests.support.proxy import Proxy
from tests.support.running import Runner

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_real_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("KUBERC", "off")
    for name in ("KUBERNETES_SERVICE_HOST", "KUBECTL_KUBERC", "GITHUB_ACTIONS", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def binaries():
    folder = locate(os.environ.get("KAPPLYX_TEST_KUBE_VERSION"), ignore)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield folder


@pytest.fixture(scope="session")
def shared_plane(binaries):
    with lifecycle.started(binaries) as kubeconfig:
        yield kubeconfig


@pytest.fixture
def plane(request, binaries):
    """The shared control plane, or a new one for a test that is marked `own_plane`, perhaps with `nodes`."""
    if marker := request.node.get_closest_marker("own_plane"):
        with lifecycle.started(binaries, **marker.kwargs) as kubeconfig:
            yield kubeconfig
    else:
        yield request.getfixturevalue("shared_plane")


@pytest.fixture
def unique():
    """The test's namespace, and a name for its cluster-wide objects."""
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
def use_config(tmp_path):
    return lambda config: (tmp_path / "kubeconfig").write_text(json.dumps(config))


@pytest.fixture
def kube(plane, unique, use_config):
    kube = Kube(plane, unique)
    kube.create(objects.namespace(unique))
    use_config(kube.config())
    return kube


@pytest.fixture
def proxy(kube, use_config):
    """Puts a proxy between kapplyx and the server. `kube` still goes direct."""
    proxy = Proxy(kube)
    use_config(kube.config({"server": proxy.url}))
    yield proxy
    proxy.close()
    assert not proxy.armed, "a fault was armed, and never fired"
    assert all(each.body["preconditions"]["uid"] for each in proxy.log if each.method == "DELETE")


@pytest.fixture
def webhook(kube):
    webhook = Webhook(kube)
    yield webhook
    webhook.close()


@pytest.fixture
def helm(monkeypatch, tmp_path):
    """Puts Helm on PATH, and runs it."""
    monkeypatch.setenv("PATH", str(locate_helm().parent), prepend=os.pathsep)
    for name in ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"):
        monkeypatch.setenv(name, str(tmp_path / "helm"))
    return lambda *args: subprocess.run(["helm", *args], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def kx(tmp_path):
    runner = Runner(tmp_path)
    yield runner
    for process in runner.started:
        process.popen.kill()
        process.popen.wait()


@pytest.fixture
def two_revisions(proxy, kx):
    """The set `shop` at version 2. Only revision 1 has the ConfigMap `old`, and only revision 2 has `new`."""
    kx.apply(*shop.version(1), objects.config_map("old"), *shop.SET)
    kx.apply(*shop.version(2), objects.config_map("new"), *shop.SET, "--note", "second")
    proxy.log.clear()


def pytest_collection_modifyitems(items):
    for item in items:
        if "binaries" in item.fixturenames:
            item.add_marker("cluster")
