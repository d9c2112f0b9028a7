"""Helm and helmfile, from conda-forge. Run as a program, this installs Helm if need be, and prints its folder."""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path

VERSION = os.environ.get("KAPPLYX_TEST_HELM_VERSION", "4.2.0")
PACKAGES = {"helm": ("kubernetes-helm", VERSION), "helmfile": ("helmfile", "1.5.2")}


def locate(program="helm"):
    package, version = PACKAGES[program]
    prefix = Path(sys.prefix, f"{program}-{version}")
    with Path(f"{prefix}.lock").open("w") as lock:  # test workers ask at once
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / program).exists():
            subprocess.run([sys.executable, __file__, prefix, f"{package} {version}.*"], check=True)
    return prefix / "bin" / program


def chart(manifests):
    """A chart whose one template is that file."""
    folder = manifests.with_suffix("")
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
    (folder / "templates" / "all.yaml").write_bytes(manifests.read_bytes())
    return folder


async def install(prefix, package):
    import rattler

    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__" and not sys.argv[1:]:
    print(locate().parent)
elif __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can abort an interpreter that is shutting down
