"""A program that installs one Kubernetes release: `installer VERSION PREFIX`. Errors go to stdout.

It has a process of its own because rattler's threads can abort an interpreter that is shutting down.
"""

import asyncio
import os
import sys

import rattler


async def install(version: str, prefix: str) -> None:
    specs = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except BaseException as error:  # rattler's exceptions share no base class
        os.write(1, str(error).strip().encode())
        os._exit(1)
    os._exit(0)
