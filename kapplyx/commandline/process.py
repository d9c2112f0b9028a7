"""Settings of the whole process. They would disturb a program that imports kapplyx, so only `main` makes them."""

import gc
import importlib.util
import os
import sys
import warnings
from pathlib import Path

import typer


def take_over() -> None:
    # Python has None for a stream that the shell closed.
    sys.stdout, sys.stderr = (each or Path(os.devnull).open("w") for each in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", "Unverified HTTPS request")  # the user chose insecure-skip-tls-verify
    # These `__init__` files pull in OAuth, requests, PyYAML, websockets and the typed models, which is a third
    # of a short run. Left empty, the packages still give us the few modules that we use.
    for name in ("kubernetes", "kubernetes.client", "kubernetes.utils"):
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            sys.modules[name] = importlib.util.module_from_spec(spec)
    # deepdiff imports these if they are installed, to compare their types. pydantic always is, and takes 0.1 s.
    unused = ["numpy", "pandas", "polars"]
    if typer.__version__.startswith("0.28."):  # later releases parse flags with pydantic
        unused.append("pydantic")
    for name in unused:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def collect_garbage_sooner() -> None:
    """Collect garbage more often, for `watch` and `sync`, whose memory matters more than their start-up time."""
    gc.set_threshold(min(gc.get_threshold()[0], 50_000))
