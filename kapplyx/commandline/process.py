"""Settings of the whole process. They would disturb a program that imports kapplyx, so only `main` makes them."""

import gc
import importlib.util
import os
import sys
import warnings
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import typer


def take_over() -> None:
    # Python has None for a stream that the shell closed.
    sys.stdout, sys.stderr = (each or Path(os.devnull).open("w") for each in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", "Unverified HTTPS request")  # the user chose insecure-skip-tls-verify
    # These `__init__` files pull in OAuth, requests, PyYAML, websockets and the typed models, which is a third
    # of a short run. Left empty, the packages still give us the few modules that we use.
    # That of urllib3.http2 imports importlib.metadata, for a function that we never call.
    for name in ("kubernetes", "kubernetes.client", "kubernetes.utils", "urllib3.http2"):
        if name not in sys.modules and (spec := _find(name)):
            package = sys.modules[name] = importlib.util.module_from_spec(spec)
            vars(package)["__getattr__"] = partial(_fill_after_all, package)
    # deepdiff imports these if they are installed, to compare their types. pydantic always is, and takes 0.1 s.
    unused = ["numpy", "pandas", "polars"]
    if typer.__version__.startswith("0.28."):  # later releases parse flags with pydantic
        unused.append("pydantic")
    for name in unused:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def _find(name: str) -> ModuleSpec | None:
    """Find a package without importing the one that it is in."""
    if not (parent := name.rpartition(".")[0]):
        return importlib.util.find_spec(name)
    outer = _find(parent)
    return outer and PathFinder.find_spec(name, outer.submodule_search_locations)


def _fill_after_all(package: Any, name: str) -> Any:
    """Run an empty package's `__init__`, should another release of the library need something that is defined there."""
    if name.startswith("__") or _find(f"{package.__name__}.{name}"):
        raise AttributeError(name)
    del package.__getattr__
    package.__loader__.exec_module(package)
    return getattr(package, name)


def collect_garbage_sooner() -> None:
    """Collect garbage more often, for `watch` and `sync`, whose memory matters more than their start-up time."""
    gc.set_threshold(min(gc.get_threshold()[0], 50_000))
