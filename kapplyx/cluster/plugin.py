"""Run a kubeconfig's exec plugin, and read the credential that it prints. No error here quotes its output."""

import base64
import json
import os
import subprocess
import sys
from datetime import datetime

from kapplyx.cluster import kuberc
from kapplyx.cluster.kubeconfig import read_material
from kapplyx.cluster.tls import Tls
from kapplyx.core import programs
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Cancelled, ClusterError
from kapplyx.core.model import Body
from kapplyx.yamlio.documents import Reader

_FIELDS = ("token", "clientCertificateData", "clientKeyData")


def log_in(plugin: Body, cluster: Body, tls: Tls, deadline: Deadline) -> tuple[str, float]:
    """Run the plugin, and return its token, which may be empty, and the expiry. A certificate goes to `tls`."""
    output = _run(plugin, cluster, deadline)
    try:
        reply = next(Reader(lambda _: None, lambda _: None).read(output, "")).value  # JSON or YAML
        status = reply["status"]
        token, certificate, key = (status.get(name) or "" for name in _FIELDS)
        if reply["apiVersion"] != plugin["apiVersion"] or not (token + certificate + key):
            raise ValueError
        expires = _expiry(status.get("expirationTimestamp"))
    except (StopIteration, ValueError, KeyError, TypeError, AttributeError):
        raise ClusterError(
            f"the credential plugin {plugin['command']} printed no ExecCredential of {plugin['apiVersion']}"
        ) from None
    if certificate:
        tls.present(certificate.encode(), key.encode())
    return token, expires


def _expiry(timestamp: str | None) -> float:
    """Convert an expirationTimestamp to Unix time. Go writes the year 1 for a time that was never set."""
    when = datetime.fromisoformat(timestamp) if timestamp else None
    return when.timestamp() if when and when.year > 1 else float("inf")


def _run(plugin: Body, cluster: Body, deadline: Deadline) -> bytes:
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise ClusterError(f"the credential plugin {plugin.get('command')} needs a terminal")
    try:
        spec: Body = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster)
        request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
        variables = {
            item["name"]: "" if item.get("value") is None else item["value"] for item in plugin.get("env") or []
        }
        ran = programs.run(
            [kuberc.permitted(plugin["command"]), *(plugin.get("args") or [])],
            {**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            deadline,
            stdin=None if interactive else subprocess.DEVNULL,
        )
    except Cancelled as error:
        raise Cancelled(f"{error} while the credential plugin {plugin['command']} was running") from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ClusterError("kubeconfig: exec needs apiVersion and command, and strings in args and env") from None
    except OSError as error:
        problem = f"cannot run the credential plugin {plugin['command']}: {error.strerror}"
        raise ClusterError(f"{problem}\n{plugin.get('installHint') or ''}".strip()) from None
    if ran.returncode:
        raise ClusterError(f"the credential plugin {plugin['command']} failed with exit code {ran.returncode}")
    return ran.stdout


def _cluster_info(cluster: Body) -> Body:
    shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
    info = {key: cluster[key] for key in shared if key in cluster}
    if authority := read_material(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions") or []:
        if extension["name"] == "client.authentication.k8s.io/exec":
            info["config"] = extension["extension"]
    return info
