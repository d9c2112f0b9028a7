"""Set up the kubernetes client for one context: its connection pool and the headers of each request."""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import quote, unquote_to_bytes, urlsplit

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject

from kapplyx.cluster import pooling
from kapplyx.cluster.credentials import Credentials, Grant
from kapplyx.cluster.dialling import Dialled
from kapplyx.cluster.kubeconfig import Access
from kapplyx.cluster.proxies import is_loopback, proxy_for
from kapplyx.cluster.tls import Tls
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import ClusterError, InputError
from kapplyx.core.version import __version__


class Connection:
    def __init__(self, access: Access, size: int, as_user: str | None, as_groups: Sequence[str]) -> None:
        self.access = access
        proxy = proxy_for(access) or ""
        tls = Tls(access.cluster, with_proxy=proxy.startswith("https:"))
        self.credentials = Credentials(access, tls)
        self._headers = [
            ("User-Agent", f"kapplyx/{__version__}"),
            *_impersonation(access, as_user, as_groups),
        ]
        if not access.cluster.get("disable-compression"):
            self._headers.append(("Accept-Encoding", "gzip"))
        try:
            self.pool = RESTClientObject(_configuration(access, size, proxy, tls)).pool_manager
        except (urllib3.exceptions.HTTPError, ValueError):
            raise ClusterError("the proxy URL is not valid") from None
        pooling.adapt(self.pool)
        server = urlsplit(access.server)
        if server.scheme == "https":
            self.pool.connection_pool_kw["ssl_context"] = tls.server
        self._private = server.scheme == "https" or is_loopback(server.hostname or "")
        self._is_direct = not proxy
        self._to_open: list[Callable[[], None]] = []

    def open_ahead(self, count: int, timeout: float, dialled: Dialled) -> None:
        """Open connections early, unless through a proxy. A plugin runs first, as it may give a client certificate."""
        if self._is_direct:
            self._to_open.append(partial(pooling.open_ahead, self.pool, self.access.server, count, timeout, dialled))
            if not self.credentials.uses_plugin:
                self._open_now()

    def log_in(self, deadline: Deadline) -> Grant:
        """Return the credentials for a request, or none if they would cross a network unencrypted."""
        grant = self.credentials.grant(deadline) if self._private else Grant(None)
        self._open_now()
        return grant

    def _open_now(self) -> None:
        with suppress(IndexError, urllib3.exceptions.HTTPError):  # a request will say what is wrong with the URL
            self._to_open.pop()()

    def headers(self, grant: Grant) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict(self._headers)
        if grant.header:
            headers["Authorization"] = grant.header
        return headers


def _configuration(access: Access, size: int, proxy: str, tls: Tls) -> Configuration:
    configuration = Configuration(
        host=access.server,
        verify_ssl=not access.cluster.get("insecure-skip-tls-verify"),
        tls_server_name=access.cluster.get("tls-server-name"),
        connection_pool_maxsize=size,
        proxy=proxy,
        no_proxy="",  # with None for either, the client would read the environment by Python's rules
        proxy_ssl_context=tls.proxy,
    )
    configuration.keep_alive = True
    parts = urlsplit(proxy)
    if parts.username and parts.scheme.startswith("http"):
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        configuration.proxy_headers = {"proxy-authorization": f"Basic {base64.b64encode(login).decode()}"}
    return configuration


def _impersonation(access: Access, as_user: str | None, as_groups: Sequence[str]) -> list[tuple[str, str]]:
    user = access.user
    headers = [("Impersonate-Group", str(group)) for group in as_groups or user.get("as-groups") or ()]
    if "as-uid" in user:
        headers.append(("Impersonate-Uid", user["as-uid"]))
    for key, values in (user.get("as-user-extra") or {}).items():
        listed = values if isinstance(values, list) else [values]
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in listed]
    if name := as_user or user.get("as"):
        headers.append(("Impersonate-User", name))
    elif headers:
        raise InputError("impersonating a group needs a user too: pass --as")
    if not all(value.isprintable() for _, value in headers):
        raise InputError("a user or group to impersonate holds a control character")
    return [(key, value.encode().decode("latin-1")) for key, value in headers]
