"""Obtain credentials from tokens, client certificates and exec plugins. No error here quotes a credential."""

import base64
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from kapplyx.cluster.kubeconfig import Access, read_material
from kapplyx.cluster.tls import Tls
from kapplyx.core.deadline import TICK, Deadline
from kapplyx.core.errors import ClusterError
from kapplyx.core.paths import dig

_TOKEN_FILE_LIFE = 60  # the kubelet rotates a Pod's token in place


@dataclass(frozen=True, repr=False, eq=False)
class Grant:
    """The Authorization header, if any, of one login."""

    header: str | None
    expires: float = float("inf")


class Credentials:
    """The credentials of one context, renewed under a lock when they expire."""

    def __init__(self, access: Access, tls: Tls) -> None:
        self._access = access
        self._tls = tls
        self._lock = threading.Lock()
        self._grant: Grant | None = None
        self._rejected: Grant | None = None
        self._failure: ClusterError | None = None
        certificate = read_material(access.user, "client-certificate")
        if certificate:
            tls.present(certificate, read_material(access.user, "client-key") or b"")
        # As in kubectl, any other credential means that the plugin is not run.
        static = certificate or {"token", "tokenFile", "username"} & access.user.keys()
        self._plugin = None if static else access.user.get("exec")
        self.uses_plugin = self._plugin is not None

    def grant(self, deadline: Deadline) -> Grant:
        """Return current credentials. A failed login fails the requests that waited for it; the next tries again."""
        earlier = self._failure
        while not self._lock.acquire(timeout=TICK):
            deadline.check()
        try:
            if self._failure and self._failure is not earlier:
                raise self._failure
            if not self._grant or self._grant is self._rejected or self._grant.expires <= time.time():
                self._grant = self._obtain(deadline)
            return self._grant
        except ClusterError as error:
            self._failure = error
            raise
        finally:
            self._lock.release()

    def rejected(self, grant: Grant) -> bool:
        """Record that the server refused `grant`, and return whether logging in again could give a newer one."""
        if grant is self._grant:
            self._rejected = grant
        return self.uses_plugin or "tokenFile" in self._access.user

    def _obtain(self, deadline: Deadline) -> Grant:
        user = self._access.user
        if "tokenFile" in user:
            try:
                token = Path(user["tokenFile"]).read_text(errors="replace")
                return Grant(_bearer(token), time.time() + _TOKEN_FILE_LIFE)
            except OSError as error:
                if "token" not in user:
                    raise ClusterError(f"kubeconfig: cannot read the tokenFile: {error.strerror}") from None
        if "token" in user:
            return Grant(_bearer(user["token"]))
        if "username" in user:
            pair = f"{user['username']}:{user.get('password', '')}"
            return Grant("Basic " + base64.b64encode(pair.encode()).decode())
        if self._plugin is not None:
            from kapplyx.cluster import plugin  # not every kubeconfig has one

            token, expires = plugin.log_in(self._plugin, self._access.cluster, self._tls, deadline)
            return Grant(_bearer(token) if token else None, expires)
        if "auth-provider" in user:
            if token := dig(user, "auth-provider", "config", "id-token"):
                return Grant(_bearer(str(token)))
            raise ClusterError("kubeconfig: this auth-provider is not supported; use its exec plugin")
        return Grant(None)


def _bearer(token: str) -> str:
    if not re.fullmatch(r"[ -~]+", token := token.strip()):
        raise ClusterError("the token is empty, or holds characters that a header cannot")
    return f"Bearer {token}"
