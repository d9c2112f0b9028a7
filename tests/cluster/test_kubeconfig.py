"""The right cluster, as the right user."""

import base64
import json
import os
import shutil
import ssl
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import trustme

import kapplyx
from kapplyx.cluster import kubeconfig
from kapplyx.cluster.connection import Connection
from kapplyx.core.deadline import Deadline
from kapplyx.sandbox.plane import ControlPlane
from tests.support import objects as o
from tests.support.kube import Kube
from tests.support.plugins import EXEC, plugin
from tests.support.proxy import Proxy

PLANTED = "planted-token"


def config(name, server="https://127.0.0.1:1", current=None, namespace=None):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name, "namespace": namespace}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
    }


def many(count):
    return [o.config_map(f"c{number}") for number in range(count)]


@pytest.mark.parametrize(
    "files",
    [
        [config("a", current="a"), config("b", "https://127.0.0.1:2", current="b")],
        [config("a"), config("b", "https://127.0.0.1:2", current="b", namespace="shop")],
        [config("a", namespace="one"), config("a", "https://127.0.0.1:2", current="a", namespace="two")],
        [None, config("a", current="a"), ""],
    ],
)
def test_files_merge_as_in_kubectl(binaries, tmp_path, monkeypatch, files):
    import subprocess

    paths = [tmp_path / f"config-{number}" for number in range(len(files))]
    for path, content in zip(paths, files, strict=True):
        if content is not None:
            path.write_text(content and json.dumps(content))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    view = json.loads(subprocess.check_output(["kubectl", "config", "view", "--minify", "-o", "json"]))
    access = kubeconfig.load(None, None)
    assert access.context == view["current-context"]
    assert access.server == view["clusters"][0]["cluster"]["server"]
    assert access.namespace == view["contexts"][0]["context"].get("namespace", "default")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (config("a"), [], "no current-context"),
        (config("a", current="a"), ["--context", "b"], "no context named 'b' (it has: a)"),
        (config("a", current="a"), ["--kubeconfig", "/nonexistent"], "cannot read kubeconfig"),
        (config("a", "", current="a"), [], "no valid server"),
        (config("a", "https://[", current="a"), [], "no valid server"),
        ({"users": {"token": PLANTED}}, [], "users must be a list"),
        ({"users": [{"name": "a", "user": PLANTED}]}, [], "users must be a list"),
        ([PLANTED], [], "is not a kubeconfig"),
        (f"users:\n- user:\n    token: {PLANTED}: x\n", [], "kubeconfig:3: invalid YAML"),
    ],
)
def test_an_unusable_kubeconfig_is_exit_4(kx, content, flags, message):
    (kx.folder / "kubeconfig").write_text(content if isinstance(content, str) else json.dumps(content))
    ran = kx("list", *flags, code=4)
    assert message in ran.err and PLANTED not in ran.err


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"token": PLANTED}, "rejects the credentials"),
        ({"token": f"{PLANTED}\nx"}, "characters that a header cannot"),
        ({"token": [PLANTED]}, "wrong type"),
        ({"tokenFile": PLANTED}, "cannot read the tokenFile"),
        ({"client-certificate-data": "eA==", "client-key-data": "eA=="}, "not a matching PEM pair"),
        ({"exec": {"apiVersion": EXEC, "command": "echo", "args": [PLANTED]}}, "printed no ExecCredential"),
        ({"exec": {"apiVersion": EXEC, "command": "no-such-plugin", "installHint": "brew it"}}, "brew it"),
        ({"exec": {"command": "echo", "env": PLANTED}}, "exec needs"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": PLANTED}}}, "not supported"),
    ],
)
def test_bad_credentials_are_exit_4_and_never_shown(kube, kx, use_config, user, message):
    use_config(kube.config(user=user))
    ran = kx("apply", "-v", o.config_map(), code=4)
    assert message in ran.err and PLANTED not in ran.out + ran.err


def test_files_are_relative_to_the_kubeconfig_and_it_is_never_rewritten(kube, kx, use_config):
    (kx.folder / "token").write_text(kube.token + "\n")
    shutil.copy(kube.authority, kx.folder / "ca.crt")
    use_config(kube.config({"server": kube.server, "certificate-authority": "ca.crt"}, {"tokenFile": "token"}))
    before = (kx.folder / "kubeconfig").stat()
    kx.apply(o.config_map())
    assert (kx.folder / "kubeconfig").stat().st_mtime_ns == before.st_mtime_ns


def test_tls_is_verified_unless_turned_off(kube, kx, use_config):
    trusted = {"certificate-authority-data": base64.b64encode(Path(kube.authority).read_bytes()).decode()}
    for settings, code in [
        ({}, 4),
        (trusted, 0),
        ({**trusted, "tls-server-name": "kubernetes.default"}, 0),
        ({**trusted, "tls-server-name": "other.example.com"}, 4),
        ({"insecure-skip-tls-verify": True}, 0),
    ]:
        use_config(kube.config({"server": kube.server, **settings}))
        assert ("cannot trust" in kx("list", "cm", code=code).err) == bool(code)


def test_impersonation_from_flags_and_from_the_kubeconfig(kube, kx, use_config):
    assert 'User "ada"' in kx.apply(o.config_map(), "--as", "ada", code=3).result["error"]
    kx.apply(o.config_map(), "--as", "ada", "--as-group", "other", "--as-group", "system:masters")
    kx.apply(o.config_map(), "--as-group", "system:masters", code=2)
    use_config(
        kube.config(user={"token": kube.token, "as": "bob", "as-groups": ["x"], "as-user-extra": {"a/b": ["c"]}})
    )
    assert 'User "bob"' in kx.apply(o.config_map(), code=3).result["error"]


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


@pytest.mark.parametrize("first", [None, "expired", "revoked"])
def test_a_plugin_runs_once_and_again_only_to_renew(kube, kx, use_config, first):
    from datetime import UTC, datetime, timedelta

    def expiring(seconds):
        return {
            "token": kube.token,
            "expirationTimestamp": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(),
        }

    stale = {None: [], "expired": [expiring(-1)], "revoked": [{"token": "revoked"}]}[first]
    use_config(kube.config(user=plugin(kx.folder, *stale, expiring(120))))
    kx.apply(*many(30), o.deployment(), o.ingress())
    assert len(calls(kx.folder)) == 1 + len(stale)
    assert calls(kx.folder)[0]["spec"]["cluster"]["server"] == kube.server


def test_a_failed_plugin_is_fatal_and_nothing_is_sent(kube, proxy, kx, use_config):
    use_config(kube.config({"server": proxy.url}, plugin(kx.folder, {"token": kube.token}, code=1)))
    assert "failed with exit code 1" in kx("apply", o.config_map(), o.deployment(), code=4).err
    assert (proxy.log, len(calls(kx.folder))) == ([], 1)


def script(text, **more):
    return {"exec": {"apiVersion": EXEC, "command": "sh", "args": ["-c", text], **more}}


def printing(token):
    """A shell command that prints an ExecCredential, as YAML."""
    return f"printf 'apiVersion: {EXEC}\\nkind: ExecCredential\\nstatus:\\n  token: \"{token}\"\\n'"


def test_a_plugin_may_print_yaml_and_have_variables_with_no_value(kube, kx, use_config):
    env = [{"name": "A"}, {"name": "B", "value": None}]
    use_config(kube.config(user=script(f'[ -z "${{A-unset}}${{B-unset}}" ] && {printing(kube.token)}', env=env)))
    kx.apply(o.config_map())


def test_an_expiry_that_go_left_unset_is_none(kube, kx, use_config):
    use_config(
        kube.config(user=plugin(kx.folder, {"token": kube.token, "expirationTimestamp": "0001-01-01T00:00:00Z"}))
    )
    kx.apply(o.config_map())
    assert len(calls(kx.folder)) == 1


def test_a_plugin_that_failed_is_run_afresh_by_the_next_request(kube, kx, use_config):
    use_config(kube.config(user=script(f"mkdir {kx.folder}/ran 2>/dev/null && exit 1; {printing(kube.token)}")))
    with kapplyx.connect() as cluster:
        with pytest.raises(kapplyx.ClusterError, match="exit code 1"):
            kapplyx.create_or_replace(cluster, o.config_map())
        kapplyx.create_or_replace(cluster, o.config_map())
    assert kube.get(o.config_map())


def test_a_slow_login_does_not_use_up_the_retries(kube, proxy, kx, use_config, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.SILENT_FOR", 0.5)
    use_config(kube.config({"server": proxy.url}, script(f"sleep 0.6; {printing(kube.token)}")))
    proxy.once(lambda each: True, 503)
    kx.apply(o.config_map())


@pytest.mark.parametrize("hindrance", ["no temporary folder", "a broken plugin beside it"])
def test_a_client_certificate_is_enough(kube, kx, use_config, monkeypatch, hindrance):
    """The proxy demands the certificate, and then vouches for the client with a token."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(kx.folder / "ca.crt")
    authority.issue_cert("ada").private_key_and_cert_chain_pem.write_to_path(kx.folder / "ada.pem")
    user = {"client-certificate": "ada.pem", "client-key": "ada.pem"}
    if hindrance == "a broken plugin beside it":
        user |= script("exit 1")
    elif hasattr(os, "memfd_create"):
        monkeypatch.setattr(tempfile, "tempdir", str(kx.folder / "missing"))
    else:
        pytest.skip("only Linux has files in memory")
    with closing(Proxy(kube, tls=context)) as proxy:
        proxy.added_headers["Authorization"] = f"Bearer {kube.token}"
        use_config(kube.config({"server": proxy.url, "certificate-authority": "ca.crt"}, user))
        kx.apply(o.config_map())


def test_a_context_for_kubectl_proxy_may_name_a_user_that_is_not_defined(kube, proxy, kx, use_config):
    proxy.added_headers["Authorization"] = f"Bearer {kube.token}"
    use_config({**kube.config({"server": proxy.url}), "users": []})
    kx.apply(o.config_map())
    use_config({**kube.config(), "users": []})
    assert "no user named" in kx("apply", o.config_map(), code=4).err


def test_client_certificates_leave_no_file_behind(binaries, kx, use_config, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(kx.folder / "clients.crt")
    issued = authority.issue_cert("ada", common_name="ada", organization_name="system:masters")
    certificate, key = issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()
    inline = {
        "client-certificate-data": base64.b64encode(certificate).decode(),
        "client-key-data": base64.b64encode(key).decode(),
    }
    from_plugin = plugin(kx.folder, {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()})

    class TrustingOurClients(ControlPlane):
        def _spawn(self, name, *flags):
            trust = [f"--client-ca-file={kx.folder / 'clients.crt'}"] if name == "kube-apiserver" else []
            super()._spawn(name, *flags, *trust)

    with tempfile.TemporaryDirectory() as folder:
        plane = TrustingOurClients(Path(folder), binaries)
        try:
            plane.start(Deadline())
            (scratch := kx.folder / "scratch").mkdir()
            monkeypatch.setattr(tempfile, "tempdir", str(scratch))
            for user in (inline, from_plugin):
                use_config(Kube(plane.kubeconfig).config(user=user))
                kx.apply(o.config_map())
                assert list(scratch.iterdir()) == []
        finally:
            plane.stop()


def test_in_cluster(kube, kx, use_config, monkeypatch, unique):
    (kx.folder / "kubeconfig").unlink()
    (kx.folder / "token").write_text(kube.token)
    (kx.folder / "namespace").write_text(unique)
    shutil.copy(kube.authority, kx.folder / "ca.crt")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", kx.folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kube.server.rpartition(":")[2])
    ran = kx.apply(o.config_map())
    assert (ran.result["namespace"], "Context in-cluster" in ran.err) == (unique, True)
    for settings, namespace in [({"cluster": "", "user": "", "namespace": "default"}, "default"), ({}, unique)]:
        use_config({"current-context": "here", "contexts": [{"name": "here", "context": settings}]})
        assert kx.diff(o.secret(unique)).result["namespace"] == namespace


def test_proxy_url_is_used_and_its_password_is_not_shown(kube, proxy, kx, use_config, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    server = kube.server.replace("https", "http")
    use_config(kube.config({"server": server, "proxy-url": proxy.url.replace("//", f"//ada:{PLANTED}@")}))
    ran = kx.apply(o.config_map(), "-v")
    assert (
        proxy.writes()[0].headers["proxy-authorization"]
        == "Basic " + base64.b64encode(f"ada:{PLANTED}".encode()).decode()
    )
    assert PLANTED not in ran.err


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied", "authorized"),
    [
        ("https://cluster.invalid", "", True, True),
        ("https://cluster.invalid", ".invalid", False, True),
        ("https://127.0.0.1:1", "", False, True),
        ("http://cluster.invalid", "", False, False),
    ],
)
def test_proxy_variables_and_plain_http(monkeypatch, server, no_proxy, proxied, authorized):
    """Only the set-up is looked at: no request is made."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:2")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    connection = Connection(kubeconfig.Access("a", "default", {"server": server}, {"token": "t"}), 1, None, ())
    headers = connection.headers(connection.log_in(Deadline()))
    assert (connection.pool.proxy is not None, "authorization" in headers) == (proxied, authorized)
