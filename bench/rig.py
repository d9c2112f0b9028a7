"""A sandbox to measure on, the manifests to apply, and one measured process."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import helm

from kapplyx.core.events import ignore
from kapplyx.sandbox import lifecycle
from kapplyx.sandbox.binaries import locate

KAPPLYX = str(Path(sys.executable).with_name("kapplyx"))

FOUR_OBJECTS = """\
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
  labels: {{app: {name}}}
  annotations: {{example.com/version: "{version}"}}
data:
  LOG_LEVEL: info
  settings.conf: |
    listen 8080;
    workers 4;
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {name}
  labels: {{app: {name}}}
  annotations: {{example.com/version: "{version}"}}
---
apiVersion: v1
kind: Service
metadata:
  name: {name}
  labels: {{app: {name}}}
  annotations: {{example.com/version: "{version}"}}
spec:
  selector: {{app: {name}}}
  ports:
    - {{name: http, port: 80, targetPort: 8080}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  labels: {{app: {name}}}
  annotations: {{example.com/version: "{version}"}}
spec:
  replicas: 0
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      serviceAccountName: {name}
      containers:
        - name: app
          image: example.com/app:{tag}
          ports:
            - containerPort: 8080
          envFrom:
            - configMapRef: {{name: {name}}}
          resources:
            requests: {{cpu: 100m, memory: 64Mi}}
"""


class Sample(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    requests: float


class Rig:
    """All tools act as one ServiceAccount, so the server's own metrics count their requests."""

    def __init__(self, admin, binaries):
        self.folder = admin.parent
        self.binaries = binaries
        self.admin = admin
        self.kubeconfig = self.folder / "measured"
        self._namespaces = 0
        self.kubectl("create", "serviceaccount", "bench")
        self.kubectl(
            "create", "clusterrolebinding", "bench", "--clusterrole=cluster-admin", "--serviceaccount=default:bench"
        )
        self._config = json.loads(admin.read_text())
        self._config["users"][0]["user"]["token"] = self.kubectl("create", "token", "bench", "--duration=4h").strip()
        self.server = self._config["clusters"][0]["cluster"]["server"]
        self._point_at(self.server)

    def kubectl(self, *args):
        command = [self.binaries / "kubectl", "--kubeconfig", self.admin, "--cache-dir", self.folder / "cache", *args]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def namespace(self):
        self._namespaces += 1
        self.kubectl("create", "namespace", name := f"bench-{self._namespaces}")
        return name

    def manifests(self, count, version=0, tag=1):
        """A tenth of the objects carry `version`, and the first Deployment's image has `tag`."""
        path = self.folder / f"{count}-{version}-{tag}.yaml"
        with path.open("w") as file:
            for number in range(count // 4):
                values = {"version": 0 if number % 10 else version, "tag": 1 if number else tag}
                file.write(FOUR_OBJECTS.format(name=f"app-{number}", **values))
        return path

    @contextmanager
    def round_trip(self, seconds):
        command = [sys.executable, Path(__file__).with_name("relay.py"), self.server.rpartition(":")[2], str(seconds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
            try:
                self._point_at(f"https://127.0.0.1:{int(relay.stdout.readline())}")
                yield
            finally:
                relay.kill()
                self._point_at(self.server)

    def measure(self, tool, args, says, code=0):
        """Run one process on a quiet machine. `says` is a pattern and how many lines of output must match it."""
        program = KAPPLYX if tool == "kapplyx" else helm.locate(tool) if tool in helm.PACKAGES else self.binaries / tool
        homes = ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "HELMFILE_CACHE_HOME")
        env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), **dict.fromkeys(homes, str(self.folder / "cache"))}
        env["PATH"] = f"{helm.locate().parent}{os.pathsep}{env['PATH']}"
        before = self._requests()
        self.settle()
        with (self.folder / "output").open("w+") as output:
            started = time.perf_counter()
            process = subprocess.Popen([program, *args], stdout=output, stderr=output, env=env)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            found = sum(bool(re.search(says[0], line)) for line in output)
        if (process.returncode, found) != (code, says[1]):
            tail = (self.folder / "output").read_text()[-500:]
            sys.exit(f"{tool} {args} exited {process.returncode} with {found} lines like {says}:\n{tail}")
        return Sample(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, self._requests() - before)

    def settle(self):
        """Wait for the controllers to finish with the last run, for two minutes at most."""
        for _ in range(400):
            before = _ticks()
            time.sleep(0.3)
            idle, total = (now - then for now, then in zip(_ticks(), before, strict=True))
            if idle > 0.85 * total:
                return

    def _requests(self):
        metrics = self.kubectl("get", "--raw", "/metrics")
        pattern = r'^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".* (\S+)$'
        return sum(map(float, re.findall(pattern, metrics, re.MULTILINE)))

    def _point_at(self, server):
        self._config["clusters"][0]["cluster"]["server"] = server
        self.kubeconfig.write_text(json.dumps(self._config))
        self.kubeconfig.chmod(0o600)


@contextmanager
def rig():
    binaries = locate(None, ignore)
    with lifecycle.started(binaries) as kubeconfig:
        yield Rig(kubeconfig, binaries)


def ratio_cells(ours, theirs, ceiling):
    """The median ratio of pairs of samples with its range, and whether it is under the ceiling."""
    ratios = [a.wall / b.wall for a, b in zip(ours, theirs, strict=True)]
    ratio = f"**{median(ratios):.2g}** ({min(ratios):.2g} to {max(ratios):.2g})"
    return [ratio, f"{ceiling or 'none'}" + (", **missed**" if ceiling and median(ratios) > ceiling else "")]


def _ticks():
    fields = [int(field) for field in Path("/proc/stat").read_text().split()[1:8]]
    return fields[3] + fields[4], sum(fields)
