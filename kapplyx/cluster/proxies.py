"""Which proxy leads to a server, by the rules of Go's `httpproxy`, which kubectl follows and Python does not."""

import os
import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from kapplyx.cluster.kubeconfig import Access

_WITH_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):(\d*)")


def proxy_for(access: Access) -> str | None:
    """The proxy's URL, as urllib3 takes it. It may hold a password."""
    url = access.cluster.get("proxy-url") or _from_environment(access.server)
    if not url:
        return None
    scheme, separator, rest = url.partition("://")
    if not separator:
        return f"http://{url}"
    # Go lets a SOCKS proxy resolve the server's name, which urllib3 calls socks5h.
    return f"{'socks5h' if scheme.lower() == 'socks5' else scheme.lower()}://{rest}"


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _from_environment(server: str) -> str:
    parts = urlsplit(server)
    host, port = parts.hostname or "", str(parts.port or (443 if parts.scheme == "https" else 80))
    exceptions = _variable("NO_PROXY").lower().split(",")
    if is_loopback(host) or any(_matches(entry.strip(), host, port) for entry in exceptions):
        return ""
    return _variable(f"{parts.scheme.upper()}_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _matches(entry: str, host: str, port: str) -> bool:
    """Whether one entry of NO_PROXY covers this server."""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    if split := _WITH_PORT.fullmatch(entry):
        if split[3] not in ("", port):
            return False
        entry = split[1] or split[2] or ""
    if address:
        return address == _address(entry)
    if entry.startswith((".", "*.")):  # subdomains only
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None
