"""Set up the kubernetes client for one context: its connection pool and the headers of each request."""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject

from kapplyx.cluster.credentials import Credentials
from kapplyx.cluster.kubeconfig import Access
from kapplyx.core.errors import ClusterError, InputError
from kapplyx.core.version import __version__


class Connection:
    def __init__(self, access: Access, size: int, as_user: str | None, as_groups: Sequence[str]) -> None:
        self.access = access
        self.credentials = Credentials(access)
        self._headers = [
            ("User-Agent", f"kapplyx/{__version__}"),
            *_impersonation(access, as_user, as_groups),
        ]
        if not access.cluster.get("disable-compression"):
            self._headers.append(("Accept-Encoding", "gzip"))
        self._configuration = self._configure(size)
        try:
            self.pool = RESTClientObject(self._configuration).pool_manager
        except ImportError:
            raise ClusterError("a SOCKS proxy needs the PySocks package; install it beside kapplyx") from None
        except (urllib3.exceptions.HTTPError, ValueError):
            raise ClusterError("the proxy URL is not valid") from None
        if access.server.startswith("https:"):
            self.pool.connection_pool_kw["ssl_context"] = self.credentials.tls

    def headers(self) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict(self._headers)
        for setting in self._configuration.auth_settings().values():
            if setting["value"]:  # type: ignore[index]
                headers[setting["key"]] = setting["value"]  # type: ignore[index]
        return headers

    def _configure(self, size: int) -> Configuration:
        access = self.access
        configuration = Configuration(
            host=access.server,
            verify_ssl=not access.cluster.get("insecure-skip-tls-verify"),
            tls_server_name=access.cluster.get("tls-server-name"),
            connection_pool_maxsize=size,
        )
        configuration.keep_alive = True
        local = _is_loopback(urlsplit(access.server).hostname or "")
        if local or "proxy-url" in access.cluster:  # as in kubectl, the environment has no say in either case
            configuration.proxy, configuration.no_proxy = access.cluster.get("proxy-url"), None
        if configuration.proxy and "://" not in configuration.proxy:
            configuration.proxy = f"http://{configuration.proxy}"
        proxy = urlsplit(configuration.proxy or "")
        if proxy.username and proxy.scheme.startswith("http"):
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
        if local or access.server.startswith("https:"):  # credentials never cross a network in the clear
            configuration.api_key["BearerToken"] = ""
            configuration.refresh_api_key_hook = self._refresh  # type: ignore[assignment]
        return configuration

    def _refresh(self, configuration: Configuration) -> None:
        configuration.api_key["BearerToken"] = self.credentials.header() or ""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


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
