"""A cluster on the settings and credentials of a program's own `kubernetes.client.ApiClient`."""

import base64
from typing import Any

from kapplyx.cluster.client import CONCURRENCY, REQUEST_TIMEOUT, Cluster
from kapplyx.cluster.connection import Connection
from kapplyx.cluster.credentials import Grant
from kapplyx.cluster.kubeconfig import Access
from kapplyx.cluster.transport import Transport
from kapplyx.core.deadline import Deadline


def connect(api_client: Any) -> Cluster:
    """Return a cluster with its own connections, so that the ApiClient's pool is neither changed nor closed."""
    settings = api_client.configuration
    authority = settings.ca_cert_data.encode() if isinstance(settings.ca_cert_data, str) else settings.ca_cert_data
    cluster = {
        "server": settings.host,
        "certificate-authority": settings.ssl_ca_cert if settings.verify_ssl else None,
        "certificate-authority-data": settings.verify_ssl and authority and base64.b64encode(authority).decode(),
        "insecure-skip-tls-verify": not settings.verify_ssl,
        "tls-server-name": settings.tls_server_name,
        "proxy-url": None if settings.no_proxy else settings.proxy,
    }
    user = {"client-certificate": settings.cert_file, "client-key": settings.key_file or settings.cert_file}
    stated = ({key: value for key, value in entries.items() if value} for entries in (cluster, user))
    access = Access("api-client", "default", next(stated), next(stated))
    return Cluster(Transport(_Borrowed(access, api_client), REQUEST_TIMEOUT, CONCURRENCY, None), Deadline())


class _Borrowed(Connection):
    def __init__(self, access: Access, api_client: Any) -> None:
        super().__init__(access, CONCURRENCY, None, ())
        self._settings = api_client.configuration
        self._headers += [(key, value) for key, value in api_client.default_headers.items() if key != "User-Agent"]

    def log_in(self, deadline: Deadline) -> Grant:
        """Read the ApiClient's token anew for each request, since that is when its refresh hook runs."""
        values = [each["value"] for each in self._settings.auth_settings().values()] if self._private else []
        return Grant(next(filter(None, values), None))
