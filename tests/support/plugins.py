"""An exec plugin for a kubeconfig."""

import sys

EXEC = "client.authentication.k8s.io/v1"


def plugin(folder, *statuses, code=0):
    """Prints each status in turn, the last for ever, and logs what it is asked."""
    script = folder / "plugin"
    script.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        f"log = open({str(folder / 'calls')!r}, 'a+'); log.seek(0); calls = len(log.readlines())\n"
        "print(os.environ['KUBERNETES_EXEC_INFO'], file=log, flush=True)\n"
        f"status = {statuses!r}[min(calls, {len(statuses) - 1})]\n"
        f"print(json.dumps(dict(apiVersion=os.environ['VERSION'], status=status))); sys.exit({code})\n"
    )
    script.chmod(0o755)
    env = [{"name": "VERSION", "value": EXEC}]
    return {"exec": {"apiVersion": EXEC, "command": "./plugin", "env": env, "provideClusterInfo": True}}
