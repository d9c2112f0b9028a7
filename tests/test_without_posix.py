"""What Windows lacks is hidden here. That is as near as these tests come to it."""

import json
import subprocess
import sys

import trustme

from tests.support import objects as o
from tests.support.plugins import plugin
from tests.support.running import Process

HIDE = """
import json, os, signal, socket, sys
sys.modules.update(dict.fromkeys("fcntl grp pty pwd resource syslog termios tty".split()))
for name in "ctermid fork geteuid getpgid getuid killpg memfd_create mkfifo setsid sysconf uname O_NONBLOCK".split():
    delattr(os, name)
for name in set(dir(signal)) - {"SIGABRT", "SIGFPE", "SIGILL", "SIGINT", "SIGSEGV", "SIGTERM", "SIG_DFL", "SIG_IGN"}:
    if name.startswith("SIG") or name in ("alarm", "pause", "pthread_kill", "pthread_sigmask", "setitimer"):
        delattr(signal, name)
del socket.AF_UNIX
import subprocess
subprocess.Popen.kill = subprocess.Popen.terminate
"""
IMPORT_ALL = """
import importlib, pathlib, kapplyx
root = pathlib.Path(kapplyx.__file__).parent
for file in root.rglob("[!_]*.py"):
    if file.parent.name != "sandbox":
        importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
"""
RUN_ALL = """
from kapplyx import cli
print([int(cli.run(line.split())) for line in sys.argv[1:]])
"""


def run_all(*lines, code=""):
    command = [sys.executable, "-c", HIDE + code + RUN_ALL, *lines]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1]), ran.stderr


def test_every_module_but_the_sandbox_imports_and_the_sandbox_says_why_not(kx):
    codes, err = run_all("sandbox up", f"apply --sandbox -f {kx.write(o.config_map())}", code=IMPORT_ALL)
    assert codes == [4, 4] and err.count("the sandbox needs a POSIX system") == 2


def test_the_commands_run_with_a_plugin_and_its_client_certificate(kube, kx, use_config):
    issued = trustme.CA().issue_cert("ada")
    certificate, key = issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()
    status = {"token": kube.token, "clientCertificateData": certificate, "clientKeyData": key}
    use_config(kube.config(user=plugin(kx.folder, status)))
    old, new = (kx.write(o.config_map(data={"a": value})) for value in "12")
    lines = [f"apply -f {old}", f"diff -f {new}", f"apply -f {new} --prune --atomic", "rollback", "history", "status"]
    codes, err = run_all(*(f"{line} --set=shop" for line in (*lines, "list", "delete")))
    assert codes == [0, 1, 0, 0, 0, 0, 0, 0], err


def test_sync_runs_and_a_hung_plugin_is_ended(kube, kx, use_config):
    main = [sys.executable, "-c", HIDE + "from kapplyx.__main__ import main; main()"]
    kx.started.append(sync := Process([*main, "sync", "-f", str(kx.write(o.config_map()))]))
    sync.says("created")
    sync.popen.terminate()
    assert sync.finish().code == 143
    hung = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sleep", "args": ["30"]}
    use_config(kube.config(user={"exec": hung}))
    codes, err = run_all(f"apply -f {kx.write(o.config_map())} --timeout=0.3s")
    assert codes == [3] and "while the credential plugin sleep was running" in err
