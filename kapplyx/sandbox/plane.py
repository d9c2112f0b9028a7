"""Start and stop the three processes of a control plane, whose whole state is one private folder."""

import json
import secrets
import socket
import ssl
import subprocess
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import ClusterError
from kapplyx.sandbox.binaries import CONTROLLERS

CONTEXT = "kapplyx-sandbox"
START_TIMEOUT = 120


class ControlPlane:
    def __init__(self, folder: Path, binaries: Path, *, heartbeats: bool = True) -> None:
        """Prepare a control plane. Without `heartbeats`, a Node stays Ready although nothing renews its Lease."""
        self._heartbeats = heartbeats
        self.kubeconfig = folder / "kubeconfig"
        self._folder = folder
        self._binaries = binaries
        self._token = secrets.token_urlsafe(32)
        self._port = 0
        # kube-apiserver makes this pair before it reads any key, so the key can sign tokens too.
        self._certificate = folder / "certs" / "apiserver.crt"
        self._key = folder / "certs" / "apiserver.key"
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, deadline: Deadline) -> None:
        (self._folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        # Sockets in the private folder, since etcd on a port would be open to every local user.
        self._spawn(
            "etcd",
            "--data-dir=etcd-data",
            "--unsafe-no-fsync",
            "--listen-client-urls=unix://etcd:1",
            "--advertise-client-urls=unix://etcd:1",
            "--listen-peer-urls=unix://etcd:2",
            "--initial-advertise-peer-urls=unix://etcd:2",
            "--initial-cluster=default=unix://etcd:2",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        for last in (False, False, True):
            self._port = _free_port()
            try:
                self.start_server(deadline)
                break
            except ClusterError as error:
                if last or "address already in use" not in str(error):
                    raise
        self._write_kubeconfig()
        if (self._binaries / CONTROLLERS).exists():
            self._start_controllers(deadline)

    def start_server(self, deadline: Deadline) -> None:
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=unix://{self._folder}/etcd:1",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            # Without it, the server would dial a webhook's Service address, which is off this machine.
            "--enable-aggregator-routing",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
        )
        self._await("/readyz", deadline)
        self._await("/api/v1/namespaces/default", deadline)

    def stop(self, *names: str) -> None:
        """End the named processes, or all. There is no state worth a graceful shutdown."""
        for name in names or reversed(list(self._running)):
            process = self._running.pop(name)
            process.kill()
            process.wait()

    def _start_controllers(self, deadline: Deadline) -> None:
        self._spawn(
            CONTROLLERS,
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--root-ca-file={self._certificate}",
            f"--service-account-private-key-file={self._key}",
            "--kube-api-qps=200",
            "--kube-api-burst=300",
            "--controllers=*" if self._heartbeats else "--controllers=*,-nodelifecycle",
        )
        self._await("/api/v1/namespaces/default/serviceaccounts/default", deadline)

    def _spawn(self, name: str, *flags: str) -> None:
        with (self._folder / f"{name}.log").open("w") as log:
            try:
                self._running[name] = subprocess.Popen(
                    [self._binaries / name, *flags],
                    cwd=self._folder,
                    env={},  # ETCD_* and proxy variables would change what it listens on and dials
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                raise ClusterError(f"the sandbox cannot run {name}: {error.strerror}") from None

    def _await(self, path: str, deadline: Deadline) -> None:
        for _ in deadline.attempts(START_TIMEOUT, cap=0.15):
            for name, process in self._running.items():
                if process.poll() is not None:
                    raise ClusterError(f"the sandbox's {name} ended as it started:\n{self._log_tail(name)}")
            if self._answers(path):
                return
        name = list(self._running)[-1]
        raise ClusterError(f"the sandbox's {name} was not ready in {START_TIMEOUT}s:\n{self._log_tail(name)}")

    def _answers(self, path: str) -> bool:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        connection = HTTPSConnection("127.0.0.1", self._port, timeout=2, context=context)
        try:
            context.load_verify_locations(self._certificate)
            connection.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _log_tail(self, name: str) -> str:
        return "\n".join((self._folder / f"{name}.log").read_text(errors="replace").splitlines()[-5:])

    def _write_kubeconfig(self) -> None:
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": {"token": self._token}}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config, indent=2))


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
