"""Read kubeconfig files by kubectl's rules.

The kubernetes package has a loader, but it lets the last file choose the context, ignores
impersonation, quotes credentials in its errors and falls back to localhost.
"""

import base64
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kapplyx.core.errors import ClusterError, Problem
from kapplyx.core.model import Body
from kapplyx.yamlio.documents import Reader

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TYPES: dict[str, type] = {
    **dict.fromkeys((*_FILE_FIELDS, *(f"{name}-data" for name in _FILE_FIELDS)), str),
    **dict.fromkeys(("server", "proxy-url", "tls-server-name", "cluster", "user", "namespace"), str),
    **dict.fromkeys(("token", "username", "password", "as", "as-uid"), str),
    **dict.fromkeys(("exec", "auth-provider", "as-user-extra"), dict),
    **dict.fromkeys(("as-groups", "extensions"), list),
    "insecure-skip-tls-verify": bool,
}


@dataclass(frozen=True)
class Access:
    """One context: its `cluster` and `user` entries, with their file names made absolute."""

    context: str
    namespace: str
    cluster: Body = field(repr=False)
    user: Body = field(repr=False)
    files: tuple[str, ...] = ()
    """The kubeconfigs that define the context. None do if it is a Pod's own."""

    @property
    def server(self) -> str:
        server: str = self.cluster["server"].rstrip("/")
        return server if "://" in server else f"https://{server}"

    @property
    def address(self) -> str:
        """The server's URL, fit to print."""
        parts = urlsplit(self.server)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def load(kubeconfig: str | None, context: str | None) -> Access:
    paths = _paths(kubeconfig)
    current, entries = _merge(paths)
    name = context or current
    if not name:
        if in_cluster := _in_cluster():
            return in_cluster
        raise ClusterError(
            f"no current-context in {', '.join(map(str, paths))}; pass --context"
            if paths
            else "no kubeconfig found; set KUBECONFIG or pass --kubeconfig (or try apply --sandbox)"
        )
    chosen, files = _entry(entries, "context", name), tuple(str(path.absolute()) for path in paths)
    if not {"cluster", "user"} & chosen.keys() and (in_cluster := _in_cluster()):
        return replace(in_cluster, context=name, namespace=chosen.get("namespace") or in_cluster.namespace)
    cluster = _entry(entries, "cluster", chosen.get("cluster", ""))
    # `kubectl proxy` needs no credentials, so a context for it may name a user that is defined nowhere.
    needless = cluster.get("server", "").startswith("http://") and ("user", chosen.get("user")) not in entries
    user = _entry(entries, "user", chosen["user"]) if chosen.get("user") and not needless else {}
    access = Access(name, chosen.get("namespace") or "default", cluster, user, files)
    try:
        parts = urlsplit(access.server)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (KeyError, ValueError):
        usable = False
    if not usable:
        raise ClusterError(f"kubeconfig: cluster {chosen['cluster']!r} has no valid server URL")
    return access


def addresses(kubeconfig: str | None) -> tuple[str, dict[str, str]]:
    """Return the current context, and the address of each context's server. In a Pod they may be the Pod's own."""
    current, entries = _merge(_paths(kubeconfig))
    in_cluster = _in_cluster()
    found = {"": in_cluster.address} if in_cluster and not current else {}
    for name, context in ((name, entry) for (section, name), entry in entries.items() if section == "context"):
        cluster = entries.get(("cluster", str(context.get("cluster"))), {})
        if in_cluster and not {"cluster", "user"} & context.keys():
            cluster = in_cluster.cluster
        found[name] = str(cluster.get("server", ""))
    if not found:
        load(kubeconfig, None)  # it says why there is no cluster
    return current, found


def _paths(kubeconfig: str | None) -> list[Path]:
    if kubeconfig:
        return [Path(kubeconfig).expanduser()]
    listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    return [Path(name) for name in listed.split(os.pathsep) if name and Path(name).exists()]


def read_material(entry: Body, name: str) -> bytes | None:
    """A certificate or key, which an entry gives inline as `NAME-data` or as the file `NAME`."""
    try:
        if inline := entry.get(f"{name}-data"):
            return base64.b64decode(inline)
        return Path(entry[name]).read_bytes() if entry.get(name) else None
    except ValueError:
        raise ClusterError(f"kubeconfig: {name}-data is not valid base64") from None
    except OSError as error:
        raise ClusterError(f"kubeconfig: cannot read the file that {name} names: {error.strerror}") from None


def _merge(paths: list[Path]) -> tuple[str, dict[tuple[str, str], Body]]:
    """Merge kubeconfig files. The first file to set the current context, or to define a name, wins."""
    current = ""
    entries: dict[tuple[str, str], Body] = {}
    for path in paths:
        config = _read(path)
        current = current or str(config.get("current-context") or "")
        for section in ("context", "cluster", "user"):
            items = config.get(f"{section}s") or []
            if not isinstance(items, list) or not all(_well_formed(item, section) for item in items):
                raise ClusterError(f"{path}: {section}s must be a list, each with a name and a {section}")
            for item in items:
                entries.setdefault((section, str(item["name"])), _anchored(item.get(section) or {}, path))
    return current, entries


def _read(path: Path) -> Body:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ClusterError(f"cannot read kubeconfig {path}: {error.strerror}") from None
    problems: list[Problem] = []
    documents = list(Reader(problems.append, lambda _: None).read(data, str(path)))
    if problems:
        raise ClusterError(str(problems[0]))
    config = documents[0].value if documents else {}
    if not isinstance(config, dict):
        raise ClusterError(f"{path} is not a kubeconfig")
    return config


def _well_formed(item: Any, section: str) -> bool:
    return isinstance(item, dict) and "name" in item and isinstance(item.get(section) or {}, dict)


def _anchored(entry: Body, path: Path) -> Body:
    """Drop an entry's empty values, and resolve its file names against the folder of its kubeconfig."""
    folder = path.absolute().parent
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    for key in _FILE_FIELDS:
        if isinstance(entry.get(key), str):
            entry[key] = str(folder / entry[key])
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = {**plugin, "command": str(folder / str(plugin["command"]))}
    return entry


def _entry(entries: dict[tuple[str, str], Body], section: str, name: str) -> Body:
    if (section, name) not in entries:
        known = ", ".join(sorted(other for kind, other in entries if kind == section)) or "none"
        raise ClusterError(f"kubeconfig has no {section} named {name!r} (it has: {known})")
    entry = entries[section, name]
    for key, value in entry.items():
        if not isinstance(value, _TYPES.get(key, object)):
            raise ClusterError(f"kubeconfig: {key} of {section} {name!r} has the wrong type")
    return entry


def _in_cluster() -> Access | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (SERVICE_ACCOUNT / "token").is_file()):
        return None
    own = SERVICE_ACCOUNT / "namespace"
    namespace = os.environ.get("POD_NAMESPACE") or (own.read_text().strip() if own.is_file() else "")
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    return Access("in-cluster", namespace or "default", cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")})
