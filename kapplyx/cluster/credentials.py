"""Who we are to the server: tokens, client certificates and exec plugins. No error here quotes one."""

import base64
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from kapplyx.cluster.kubeconfig import Access, read_material
from kapplyx.core.errors import ClusterError
from kapplyx.core.model import Body
from kapplyx.core.paths import dig

_TOKEN_FILE_LIFE = 60  # the kubelet rotates a Pod's token in place
_FAILURE_LIFE = 10  # a failed plugin is not run again by each waiting thread, but `sync` may try later


class _Grant(NamedTuple):
    header: str | None
    expires: float = float("inf")


class Credentials:
    """The Authorization header and TLS context of one context, renewed under a lock when they expire."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._lock = threading.Lock()
        self._grant: _Grant | None = None
        self._failure: tuple[ClusterError, float] | None = None
        self.renewals = 0
        self.tls = _tls_context(access.cluster)
        certificate = read_material(access.user, "client-certificate")
        if certificate:
            self._present(certificate, read_material(access.user, "client-key") or b"")

    def header(self) -> str | None:
        with self._lock:
            if self._failure and time.monotonic() < self._failure[1]:
                raise self._failure[0]
            if not self._grant or self._grant.expires <= time.time():
                try:
                    self._grant = self._obtain()
                except ClusterError as error:
                    self._failure = error, time.monotonic() + _FAILURE_LIFE
                    raise
                self.renewals += 1
            return self._grant.header

    def rejected(self, renewals: int) -> bool:
        """The server refused the credentials of renewal number `renewals`. Can there be newer ones?"""
        with self._lock:
            if renewals == self.renewals:
                self._grant = None
        return "exec" in self._access.user or "tokenFile" in self._access.user

    def _obtain(self) -> _Grant:
        user = self._access.user
        if "tokenFile" in user:
            try:
                token = Path(user["tokenFile"]).read_text(errors="replace")
                return _Grant(_bearer(token), time.time() + _TOKEN_FILE_LIFE)
            except OSError as error:
                if "token" not in user:
                    raise ClusterError(f"kubeconfig: cannot read the tokenFile: {error.strerror}") from None
        if "token" in user:
            return _Grant(_bearer(user["token"]))
        if "username" in user:
            pair = f"{user['username']}:{user.get('password', '')}"
            return _Grant("Basic " + base64.b64encode(pair.encode()).decode())
        if "exec" in user:
            return self._from_plugin(user["exec"])
        if "auth-provider" in user:
            if token := dig(user, "auth-provider", "config", "id-token"):
                return _Grant(_bearer(str(token)))
            raise ClusterError("kubeconfig: this auth-provider is not supported; use its exec plugin")
        return _Grant(None)

    def _from_plugin(self, plugin: Body) -> _Grant:
        output = _run_plugin(plugin, self._access)
        try:
            reply = json.loads(output)
            status = reply["status"]
            if reply["apiVersion"] != plugin["apiVersion"]:
                raise ValueError
            expiry = status.get("expirationTimestamp")
            expires = datetime.fromisoformat(expiry).timestamp() if expiry else float("inf")
            if status.get("clientCertificateData"):
                self._present(status["clientCertificateData"].encode(), status["clientKeyData"].encode())
                return _Grant(_bearer(status["token"]) if status.get("token") else None, expires)
            return _Grant(_bearer(status["token"]), expires)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ClusterError(
                f"the credential plugin {plugin['command']} printed no ExecCredential of {plugin['apiVersion']}"
            ) from None

    def _present(self, certificate: bytes, key: bytes) -> None:
        """`ssl` loads a key only from a file, so it has one for just that moment."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate + b"\n" + key)
            file.flush()
            try:
                self.tls.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise ClusterError("the client certificate and key are not a matching PEM pair") from None


def _bearer(token: str) -> str:
    if not re.fullmatch(r"[ -~]+", token := token.strip()):
        raise ClusterError("the token is empty, or holds characters that a header cannot")
    return f"Bearer {token}"


def _tls_context(cluster: Body) -> ssl.SSLContext:
    """One context for all connections. Python's default one refuses the CAs of many older clusters."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority = read_material(cluster, "certificate-authority")
    if cluster.get("insecure-skip-tls-verify"):
        if authority:
            raise ClusterError("kubeconfig: a certificate-authority contradicts insecure-skip-tls-verify")
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, it need not be a root
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ClusterError("kubeconfig: the certificate-authority holds no PEM certificate") from None
    else:
        context.load_default_certs()
    return context


def _run_plugin(plugin: Body, access: Access) -> bytes:
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise ClusterError(f"the credential plugin {plugin.get('command')} needs a terminal")
    try:
        spec: Body = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(access.cluster)
        request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
        variables = {item["name"]: item["value"] for item in plugin.get("env") or []}
        ran = subprocess.run(
            [plugin["command"], *(plugin.get("args") or [])],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
    except (KeyError, TypeError, ValueError):
        raise ClusterError("kubeconfig: exec needs apiVersion and command, and strings in args and env") from None
    except OSError as error:
        problem = f"cannot run the credential plugin {plugin['command']}: {error.strerror}"
        raise ClusterError(f"{problem}\n{plugin.get('installHint') or ''}".strip()) from None
    if ran.returncode:
        raise ClusterError(f"the credential plugin {plugin['command']} failed with exit code {ran.returncode}")
    return ran.stdout


def _cluster_info(cluster: Body) -> Body:
    shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    info = {key: cluster[key] for key in shared if key in cluster}
    if authority := read_material(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions") or []:
        if extension["name"] == "client.authentication.k8s.io/exec":
            info["config"] = extension["extension"]
    return info
